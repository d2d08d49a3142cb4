#include "reference.h"

#include "support.h"

static bool is(const char *name, const char *other) { return strcmp(name, other) == 0; }
static double *zeros(size_t count) { return temporary(count * sizeof(double)); }

/* Level 0 is the inputs, and level l the units of layer l - 1. */
static size_t size_at(const reference *r, size_t level) {
    return level ? r->config.layers[level - 1].units : r->config.inputs;
}

static size_t parameters_below(const reference *r, size_t level) {
    size_t count = 0;
    for (size_t l = 0; l < level; l++) count += (size_at(r, l) + 1) * size_at(r, l + 1);
    return count;
}

reference reference_of(const cmlp_network *net) {
    cmlp_info info = cmlp_get_info(net);
    reference r = {.config = *cmlp_get_config(net), .count = info.parameters, .nearest_kink = 1};
    r.frozen = parameters_below(&r, info.frozen_layers);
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
    if (is(name, "quartic")) return (point){e * e * e * e / 4, e * e * e};
    CHECK(is(name, "cross_entropy"));
    if (has_softmax(r)) return (point){-y * log(z), -y / z};
    return (point){-y * log(z) - (1 - y) * log(1 - z), e / (z * (1 - z))};
}

static void forward(reference *r, const cmlp_matrix *x, size_t row) {
    const size_t depth = r->config.layer_count;
    for (size_t i = 0; i < x->columns; i++) r->z[0][i] = get(x->values, row * x->columns + i);
    for (size_t l = 0; l < depth; l++) {
        size_t in = size_at(r, l), out = size_at(r, l + 1);
        const double *w = r->parameters + parameters_below(r, l);
        for (size_t j = 0; j < out; j++) {
            double a = w[in * out + j];
            for (size_t i = 0; i < in; i++) a += w[j * in + i] * r->z[l][i];
            point p = activation_at(r, r->config.layers[l].activation, a);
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
        size_t in = size_at(r, l), out = size_at(r, l + 1), first = parameters_below(r, l);
        memset(r->delta[l], 0, in * sizeof(double));
        for (size_t j = 0; j < out; j++) {
            double d = r->delta[l + 1][j] * r->slope[l + 1][j];
            r->gradient[first + in * out + j] += d;
            for (size_t i = 0; i < in; i++) {
                r->gradient[first + j * in + i] += d * r->z[l][i];
                r->delta[l][i] += d * r->parameters[first + j * in + i];
            }
        }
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
