#include <math.h>
#include <stdio.h>

#include "classifier.h"

enum { MOST_IMAGES = 64, CLASSES = 10 };

static float images[MOST_IMAGES][3][16][16], found[MOST_IMAGES][CLASSES], expected[MOST_IMAGES][CLASSES];

static size_t read_rows(const char *path, void *rows, size_t row_bytes) {
    FILE *file = fopen(path, "rb");
    size_t count = file ? fread(rows, row_bytes, MOST_IMAGES, file) : 0;
    if (file)
        fclose(file);
    return count;
}

int main(int argc, char **argv) {
    size_t batch = argc == 3 ? read_rows(argv[1], images, sizeof *images) : 0;
    if (batch == 0 || read_rows(argv[2], expected, sizeof *expected) != batch) {
        fputs("usage: classify IMAGES EXPECTED\n", stderr);
        return 2;
    }
    int status = classifier(batch, &images[0][0][0][0], &found[0][0]);
    if (status != POLYC_OK) {
        fprintf(stderr, "the model failed with code %d\n", status);
        return 1;
    }
    int agree = 1;
    for (size_t image = 0; image < batch; image++) {
        int best = 0;
        for (int k = 0; k < CLASSES; k++) {
            best = found[image][k] > found[image][best] ? k : best;
            agree &= fabsf(found[image][k] - expected[image][k]) < 1e-5f;
        }
        printf("image %zu: class %d, with probability %.3f\n", image, best, found[image][best]);
    }
    puts(agree ? "the probabilities agree with ONNX's evaluator" : "WRONG");
    return !agree;
}
