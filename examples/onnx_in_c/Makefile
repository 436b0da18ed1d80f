# An ONNX model as a static library, with its weights inside, and a C program that runs it.

POLYC ?= polyc
PYTHON ?= python3

.PHONY: run clean

classify: classify.c out/libclassifier.a
	$(CC) -O2 -Wall -Iout $^ -lm -pthread -o $@

out/libclassifier.a: classifier.onnx
	$(POLYC) compile classifier.onnx -o out

classifier.onnx: make_model.py
	$(PYTHON) make_model.py

run: classify
	./classify images.bin expected.bin

clean:
	rm -rf classify classifier.onnx *.bin out
