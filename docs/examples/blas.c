/* A BLAS's sgemm on Portile's views, checked for every order and transpose. See ../blas.md. */
#include "example.h"

#include <stdbool.h>
#include <string.h>

/* A matrix as CLBlast takes one. For CBLAS, `offset` is its pointer's place in the buffer. */
typedef struct matrix {
    portile_buffer *buffer;
    int64_t offset, leading; /* in elements */
    bool is_transposed;
} matrix;

/* `rows` and `columns` are those after the transpose, as a BLAS's m, n and k are. */
static portile_tensor view_of(matrix given, bool is_column_major, int64_t rows, int64_t columns)
{
    const int64_t by_rows[] = {given.leading, 1}, by_columns[] = {1, given.leading};
    portile_tensor view;
    must(portile_tensor_view(given.buffer, PORTILE_F32, given.offset, 2, (int64_t[]){rows, columns},
                             is_column_major == given.is_transposed ? by_rows : by_columns, &view));
    return view;
}

static void sgemm(portile_device *device, bool is_column_major, int64_t m, int64_t n, int64_t k,
                  float alpha, matrix a, matrix b, float beta, matrix c)
{
    const portile_tensor a_view = view_of(a, is_column_major, m, k);
    const portile_tensor b_view = view_of(b, is_column_major, k, n);
    const portile_tensor c_view = view_of(c, is_column_major, m, n);
    portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
    options.alpha = alpha;
    options.beta = beta;
    must(portile_matmul(device, &a_view, &b_view, &c_view, &options));
}

/* ---- The check ---- */

enum { M = 19, N = 23, K = 29, ELEMENTS = 1200 };

static float a_data[ELEMENTS], b_data[ELEMENTS], c_data[ELEMENTS];

/* Where a BLAS finds element (i, j) of op(X), by its definition. */
static int64_t place(matrix given, bool is_column_major, int i, int j)
{
    const int row = given.is_transposed ? j : i, column = given.is_transposed ? i : j;
    return given.offset +
           (is_column_major ? row + column * given.leading : row * given.leading + column);
}

/* The whole buffer is compared, so what lies before and between c's rows must not change. */
static int count_errors(portile_device *device, bool is_column_major, matrix a, matrix b, matrix c)
{
    const float alpha = 0.5f, beta = -2;
    float expected[ELEMENTS], found[ELEMENTS];
    memcpy(expected, c_data, sizeof c_data);
    for (int i = 0; i < M; i++) {
        for (int j = 0; j < N; j++) {
            double sum = 0;
            for (int p = 0; p < K; p++)
                sum += (double)a_data[place(a, is_column_major, i, p)] *
                       b_data[place(b, is_column_major, p, j)];
            float *element = &expected[place(c, is_column_major, i, j)];
            *element = (float)(alpha * sum + beta * *element);
        }
    }
    must(portile_buffer_write(c.buffer, 0, c_data, sizeof c_data));
    sgemm(device, is_column_major, M, N, K, alpha, a, b, beta, c);
    must(portile_buffer_read(c.buffer, 0, found, sizeof found));
    int errors = 0;
    for (int i = 0; i < ELEMENTS; i++)
        errors += !(fabsf(found[i] - expected[i]) < 1e-5f);
    return errors;
}

static portile_buffer *random_buffer(portile_device *device, float data[ELEMENTS])
{
    portile_buffer *buffer;
    fill_randomly(data, ELEMENTS * sizeof(float));
    must(portile_buffer_create(device, ELEMENTS * sizeof(float), &buffer));
    must(portile_buffer_write(buffer, 0, data, ELEMENTS * sizeof(float)));
    return buffer;
}

int main(void)
{
    portile_device *device;
    must(portile_device_open(NULL, NULL, &device));
    matrix a = {random_buffer(device, a_data), 3, 31, false};
    matrix b = {random_buffer(device, b_data), 5, 37, false};
    const matrix c = {random_buffer(device, c_data), 7, 41, false};

    int errors = 0;
    for (int form = 0; form < 8; form++) {
        a.is_transposed = form & 1;
        b.is_transposed = form & 2;
        errors += count_errors(device, form & 4, a, b, c);
    }
    printf("%d wrong elements in 2 orders and 4 pairs of transposes\n", errors);

    portile_buffer_release(a.buffer);
    portile_buffer_release(b.buffer);
    portile_buffer_release(c.buffer);
    portile_device_release(device);
    return errors != 0;
}
