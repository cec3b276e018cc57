/* The transform in float32, with twice the signals in a vector. */
#define FOURIER ss_fourier_float32
#define REAL float
#include "fourier.c"
