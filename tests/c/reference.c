#include "reference.h"

#include "support.h"

static bool is(const char *name, const char *other) { return strcmp(name, other) == 0; }
static double *zeros(size_t count) { return temporary(count * sizeof(double)); }

static size_t at_least_1(size_t n) { return n ? n : 1; }

static size_t size_at(const reference *r, size_t level) {
    return r->shapes[level].height * r->shapes[level].width * r->shapes[level].channels;
}

static bool is_pool(const cmlp_layer *layer) { return strstr(layer->kind, "_pool"); }

/* Sets the shape above layer l, and returns its number of parameters. */
static size_t plan(reference *r, size_t l) {
    const cmlp_layer *layer = &r->config.layers[l];
    const size_t *kernel = layer->kernel;
    const image in = r->shapes[l];
    image *out = &r->shapes[l + 1];
    if (is_pool(layer)) {
        *out = (image){in.height / kernel[0], in.width / kernel[1], in.channels};
        return 0;
    }
    if (is(layer->kind, "conv")) {
        *out = (image){in.height, in.width, layer->units};
        if (!layer->same_padding) {
            out->height = (in.height - kernel[0]) / at_least_1(layer->stride[0]) + 1;
            out->width = (in.width - kernel[1]) / at_least_1(layer->stride[1]) + 1;
        }
        return (kernel[0] * kernel[1] * in.channels + 1) * layer->units;
    }
    *out = layer->units ? (image){1, 1, layer->units} : in;
    return is(layer->kind, "dense") ? (size_at(r, l) + 1) * layer->units : layer->parameters;
}

reference reference_of(const cmlp_network *net) {
    cmlp_info info = cmlp_get_info(net);
    reference r = {.config = *cmlp_get_config(net), .count = info.parameters, .nearest_kink = 1};
    const size_t height = at_least_1(r.config.height), width = at_least_1(r.config.width);
    r.shapes[0] = (image){height, width, r.config.inputs / height / width};
    for (size_t l = 0; l < r.config.layer_count; l++) r.first[l + 1] = r.first[l] + plan(&r, l);
    CHECK(r.first[r.config.layer_count] == r.count);
    r.frozen = r.first[info.frozen_layers];
    r.parameters = zeros(r.count), r.gradient = zeros(r.count);
    r.slots[0] = zeros(r.count), r.slots[1] = zeros(r.count);
    const void *flat = parameters_of(net);
    for (size_t i = 0; i < r.count; i++) r.parameters[i] = get(flat, i);
    for (size_t l = 0; l <= r.config.layer_count; l++) {
        size_t n = size_at(&r, l);
        r.z[l] = zeros(n), r.slope[l] = zeros(n), r.delta[l] = zeros(n);
    }
    return r;
}

typedef struct {
    double value, slope;
} point;

static double side_of_kink(reference *r, double x) {
    r->nearest_kink = fmin(r->nearest_kink, fabs(x));
    return x > 0 ? 1 : -1;
}

static point activation_at(reference *r, const char *name, double a) {
    if (is(name, "relu")) return side_of_kink(r, a) > 0 ? (point){a, 1} : (point){0, 0};
    if (is(name, "leaky_relu"))
        return side_of_kink(r, a) > 0 ? (point){a, 1} : (point){0.01 * a, 0.01};
    if (is(name, "linear")) return (point){a, 1};
    if (is(name, "tanh")) return (point){tanh(a), 1 - tanh(a) * tanh(a)};
    if (is(name, "exp") || is(name, "softmax")) return (point){exp(a), exp(a)};
    if (is(name, "softsign")) return (point){a / (1 + fabs(a)), pow(1 + fabs(a), -2)};
    double s = 1 / (1 + exp(-a));
    if (is(name, "sigmoid")) return (point){s, s * (1 - s)};
    if (is(name, "softplus")) return (point){log1p(exp(a)), s};
    CHECK(is(name, "silu"));
    return (point){a * s, s + a * s * (1 - s)};
}

static bool has_softmax(const reference *r) {
    return is(r->config.layers[r->config.layer_count - 1].activation, "softmax");
}

/* The slope is with respect to z. */
static point loss_at(reference *r, double z, double y) {
    const char *name = r->config.loss;
    double e = z - y;
    if (is(name, "squared_error") || (is(name, "huber") && fabs(e) <= 1))
        return (point){e * e / 2, e};
    if (is(name, "huber")) return (point){fabs(e) - 0.5, e > 0 ? 1 : -1};
    if (is(name, "absolute_error")) return (point){fabs(e), side_of_kink(r, e)};
    if (is(name, "poisson")) return (point){z - y * log(z), 1 - y / z};
    if (is(name, "gamma")) return (point){log(z) + y / z, (1 - y / z) / z};
    if (is(name, "quantile")) {
        const double slope = (1 + side_of_kink(r, e)) / 2 - *r->config.loss_parameters;
        return (point){e * slope, slope};
    }
    if (is(name, "quartic")) return (point){e * e * e * e / 4, e * e * e};
    CHECK(is(name, "cross_entropy"));
    if (has_softmax(r)) return (point){-y * log(z), -y / z};
    return (point){-y * log(z) - (1 - y) * log(1 - z), e / (z * (1 - z))};
}

/* ---- Layers. Going forward, each adds to z[l + 1]. Going back, it adds to delta[l] and to the
 * gradient. ---- */

/* Output j has the term: parameter k times input i. */
static void connect(reference *r, size_t l, size_t j, size_t k, size_t i, bool back) {
    const double w = r->parameters[r->first[l] + k], x = i == SIZE_MAX ? 1 : r->z[l][i];
    if (!back) r->z[l + 1][j] += w * x;
    if (back) r->gradient[r->first[l] + k] += r->delta[l + 1][j] * x;
    if (back && i != SIZE_MAX) r->delta[l][i] += r->delta[l + 1][j] * w;
}

static void dense(reference *r, size_t l, bool back) {
    const size_t in = size_at(r, l), out = size_at(r, l + 1);
    for (size_t j = 0; j < out; j++) {
        connect(r, l, j, in * out + j, SIZE_MAX, back);
        for (size_t i = 0; i < in; i++) connect(r, l, j, j * in + i, i, back);
    }
}

/* As in PyTorch, an even kernel has the larger part of its padding below and to the right. */
static void conv(reference *r, size_t l, bool back) {
    const cmlp_layer *layer = &r->config.layers[l];
    const image in = r->shapes[l], out = r->shapes[l + 1];
    const size_t *kernel = layer->kernel, fan_in = kernel[0] * kernel[1] * in.channels;
    for (size_t j = 0; j < size_at(r, l + 1); j++) {
        const size_t unit = j % out.channels, position = j / out.channels;
        connect(r, l, j, fan_in * out.channels + unit, SIZE_MAX, back);
        for (size_t k = 0; k < fan_in; k++) {
            const size_t tap = k / in.channels;
            size_t y = position / out.width * at_least_1(layer->stride[0]) + tap / kernel[1],
                   x = position % out.width * at_least_1(layer->stride[1]) + tap % kernel[1];
            if (layer->same_padding) y -= (kernel[0] - 1) / 2, x -= (kernel[1] - 1) / 2;
            if (y < in.height && x < in.width)
                connect(r, l, j, unit * fan_in + k,
                        (y * in.width + x) * in.channels + k % in.channels, back);
        }
    }
}

/* The input that is pixel k of output j's window. */
static size_t pooled_input(const reference *r, size_t l, size_t j, size_t k) {
    const size_t *window = r->config.layers[l].kernel;
    const image in = r->shapes[l], out = r->shapes[l + 1];
    const size_t y = j / out.channels / out.width * window[0] + k / window[1],
                 x = j / out.channels % out.width * window[1] + k % window[1];
    return (y * in.width + x) * in.channels + j % in.channels;
}

static void pool(reference *r, size_t l, bool back) {
    const cmlp_layer *layer = &r->config.layers[l];
    const size_t area = layer->kernel[0] * layer->kernel[1];
    for (size_t j = 0; j < size_at(r, l + 1); j++) {
        size_t best = pooled_input(r, l, j, 0);
        for (size_t k = 1; k < area; k++) {
            const double lead = r->z[l][pooled_input(r, l, j, k)] - r->z[l][best];
            if (lead != 0 && side_of_kink(r, lead) > 0) best = pooled_input(r, l, j, k);
        }
        for (size_t k = 0; k < area; k++) {
            const size_t i = pooled_input(r, l, j, k);
            const double share = is(layer->kind, "max_pool") ? i == best : 1 / (double)area;
            if (!back) r->z[l + 1][j] += share * r->z[l][i];
            if (back) r->delta[l][i] += share * r->delta[l + 1][j];
        }
    }
}

/* The tests' extensions work in whichever type `dtype` names. */
static void extension(reference *r, size_t l, bool back) {
    const cmlp_extension *e = r->config.host.extensions;
    while (!is(e->name, r->config.layers[l].kind)) e++;
    const size_t in = size_at(r, l), out = size_at(r, l + 1);
    const double *own = r->parameters + r->first[l];
    const cmlp_type under_test = dtype;
    dtype = CMLP_FLOAT64;
    if (back)
        e->backward(r->z[l], own, r->delta[l + 1], r->delta[l], r->gradient + r->first[l], in, out,
                    NULL);
    else
        e->forward(r->z[l], own, r->z[l + 1], in, out, NULL);
    dtype = under_test;
}

static void run_layer(reference *r, size_t l, bool back) {
    const cmlp_layer *layer = &r->config.layers[l];
    memset(back ? r->delta[l] : r->z[l + 1], 0, size_at(r, back ? l : l + 1) * sizeof(double));
    if (is(layer->kind, "dense"))
        dense(r, l, back);
    else if (is(layer->kind, "conv"))
        conv(r, l, back);
    else
        (is_pool(layer) ? pool : extension)(r, l, back);
}

/* ---- The network ---- */

static void forward(reference *r, const cmlp_matrix *x, size_t row) {
    const size_t depth = r->config.layer_count;
    for (size_t i = 0; i < x->columns; i++) r->z[0][i] = get(x->values, row * x->columns + i);
    for (size_t l = 0; l < depth; l++) {
        run_layer(r, l, false);
        for (size_t j = 0; j < size_at(r, l + 1); j++) {
            point p = activation_at(r, r->config.layers[l].activation, r->z[l + 1][j]);
            r->z[l + 1][j] = p.value, r->slope[l + 1][j] = p.slope;
        }
    }
    if (!has_softmax(r)) return;
    double total = 0;
    for (size_t j = 0; j < size_at(r, depth); j++) total += r->z[depth][j];
    for (size_t j = 0; j < size_at(r, depth); j++) r->slope[depth][j] = r->z[depth][j] /= total;
}

/* From the derivative by the outputs, in the top level's `delta`, down to the inputs. */
static void backward(reference *r) {
    const size_t depth = r->config.layer_count;
    double along = 0;
    for (size_t j = 0; has_softmax(r) && j < size_at(r, depth); j++)
        along += r->z[depth][j] * r->delta[depth][j];
    for (size_t j = 0; j < size_at(r, depth); j++) r->delta[depth][j] -= along;
    for (size_t l = depth; l-- > 0;) {
        for (size_t j = 0; j < size_at(r, l + 1); j++) r->delta[l + 1][j] *= r->slope[l + 1][j];
        run_layer(r, l, true);
    }
}

double reference_evaluate(reference *r, const cmlp_data *data, double *out) {
    const size_t depth = r->config.layer_count, n = size_at(r, depth);
    const cmlp_matrix *weights = &data->weights;
    double loss = 0;
    memset(r->gradient, 0, r->count * sizeof(double));
    for (size_t row = 0; row < data->x.rows; row++) {
        forward(r, &data->x, row);
        if (out) memcpy(out + row * n, r->z[depth], n * sizeof *out);
        for (size_t j = 0; j < n; j++) {
            double share = 1 / (double)data->x.rows;
            if (weights->values)
                share *= get(weights->values, row * weights->columns + j % weights->columns);
            point p = loss_at(r, r->z[depth][j], get(data->y.values, row * n + j));
            loss += share * p.value;
            r->delta[depth][j] = share * p.slope;
        }
        backward(r);
    }
    return loss;
}

const double *reference_input_gradient(reference *r, const cmlp_matrix *x, size_t row,
                                       size_t output) {
    const size_t depth = r->config.layer_count;
    forward(r, x, row);
    for (size_t j = 0; j < size_at(r, depth); j++) r->delta[depth][j] = j == output;
    backward(r);
    return r->delta[0];
}

const double *reference_backpropagate(reference *r, const cmlp_data *data, size_t row) {
    const size_t depth = r->config.layer_count, n = size_at(r, depth);
    forward(r, &data->x, row);
    for (size_t j = 0; j < n; j++) r->delta[depth][j] = get(data->y.values, row * n + j);
    backward(r);
    return r->delta[0];
}

void reference_update(reference *r) {
    const cmlp_config *c = &r->config;
    double square = 0;
    for (size_t i = r->frozen; i < r->count; i++) square += r->gradient[i] * r->gradient[i];
    double clip = c->clip_norm > 0 ? fmin(1, c->clip_norm / (sqrt(square) + 1e-6)) : 1;
    r->updates++;
    double unbias1 = 1 - pow(c->beta1, r->updates), unbias2 = 1 - pow(c->beta2, r->updates);
    const bool adam = is(c->optimizer, "adam");
    for (size_t i = r->frozen; i < r->count; i++) {
        double *w = r->parameters + i, *v = r->slots[0] + i, *s = r->slots[1] + i;
        double g = clip * r->gradient[i] + c->weight_decay * *w;
        if (adam) {
            *v += (1 - c->beta1) * (g - *v);
            *s += (1 - c->beta2) * (g * g - *s);
            *w -= c->learning_rate * *v / unbias1 / (sqrt(*s / unbias2) + c->epsilon);
        } else {
            *v = c->momentum * *v + g;
            *w -= c->learning_rate * (c->nesterov ? g + c->momentum * *v : *v);
        }
    }
}
