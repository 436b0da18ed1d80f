"""Print pip constraints that pin each dependency to the lowest version that setup.cfg allows."""

from configparser import ConfigParser

setup = ConfigParser()
setup.read("setup.cfg")
print(setup["options"]["install_requires"].strip().replace(">=", "=="))
