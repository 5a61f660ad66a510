// MinGW's own sinf and cosf reduce their argument with the x87's 66 bits of pi, so they are wrong
// for large ones. These take their place, and call the C runtime of Windows.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

extern double (*__imp_sin)(double);
extern double (*__imp_cos)(double);

float sinf(float x) { return static_cast<float>(__imp_sin(x)); }
float cosf(float x) { return static_cast<float>(__imp_cos(x)); }
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
