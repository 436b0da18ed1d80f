# Two routes from a loop nest to a C program:
#   heat.c      has a "#pragma scop" region, which `polyc cc` optimizes in place;
#   kernels.py  has a Python function, which `polyc compile` turns into a library.

POLYC ?= polyc
CC = $(POLYC) cc
CFLAGS = -O2 -Wall --polyc-require
CPPFLAGS = -Iout

.PHONY: run clean

simulate: main.o heat.o out/libcovariance.a
	$(CC) $^ -o $@

main.o: heat.h out/libcovariance.a
heat.o: heat.h

out/libcovariance.a: kernels.py
	$(POLYC) compile kernels.py:covariance --args "float64[samples,n], float64[n,n]" -o out

run: simulate
	./simulate

clean:
	rm -rf simulate *.o out __pycache__
