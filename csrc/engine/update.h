/* Moves the parameters, once a step's deltas are known to be safe. A gradient is stored only if
 * something needs all of it at once; otherwise it is applied while it is still in registers. */
#pragma once

#include "batch.h"
#include "parameters.h"

INLINE rule adam_rule(const cmlp_network *net, const dense_layer *layer, double decay) {
    const cmlp_config *c = &net->config;
    double correction = sqrt(1 - layer->beta2_power * c->beta2);
    return (rule){.form = ADAM,
                  .gain =
                      (real)(-net->rate_in_use * correction / (1 - layer->beta1_power * c->beta1)),
                  .decay = (real)decay,
                  .epsilon = (real)(c->epsilon * correction),
                  .beta1 = (real)c->beta1,
                  .rest1 = (real)(1 - c->beta1),
                  .beta2 = (real)c->beta2,
                  .rest2 = (real)(1 - c->beta2)};
}

INLINE double decay_of(const cmlp_network *net, bool biases) {
    return biases && !net->config.decay_biases ? 0 : net->config.weight_decay;
}

/* The rule for this step. Adam's is built in `space`. */
INLINE const rule *rule_for(const cmlp_network *net, const dense_layer *layer, bool biases,
                            rule *space) {
    const sgd_coefficients *sgd = net->sgd;
    if (net->optimizer == OPTIMIZER_SGD) return biases ? &sgd->biases : &sgd->weights;
    *space = adam_rule(net, layer, decay_of(net, biases));
    return space;
}

INLINE parameter_rows rows_of(const dense_layer *layer, size_t first, size_t count) {
    return (parameter_rows){biases_of(layer) + first * layer->stride, count, layer->width,
                            layer->stride, layer->slot};
}

INLINE void count_update(cmlp_network *net) {
    for (dense_layer *layer = net->layers + net->frozen; layer <= last_layer(net); layer++) {
        layer->updates++;
        if (net->optimizer != OPTIMIZER_ADAM) continue;
        layer->beta1_power *= net->config.beta1;
        layer->beta2_power *= net->config.beta2;
    }
}

INLINE real clip_factor(const cmlp_network *net, double norm_squared) {
    double factor = net->config.clip_norm / (sqrt(norm_squared) + 1e-6);
    return factor < 1 ? (real)factor : 1;
}

/* Scales a step's gradient: the stored one, or else the deltas that it will be made from. */
OUTLINE void scale_gradient(const pass *p, bool stored, real factor) {
    for (size_t l = p->net->frozen; l < p->net->depth; l++) {
        const dense_layer *layer = &p->net->layers[l];
        real *values = stored ? p->s->layers[l].gradient : p->s->layers[l].delta;
        size_t count = (stored ? 1 + layer->inputs : p->rows) * layer->stride;
        for (size_t i = 0; i < count; i += LANES) store(values + i, load(values + i) * factor);
    }
}

/* ---- A batch that fits in a chunk: each tile of the gradient is applied as it is made ---- */

OUTLINE void apply_gradient(const rule *by, parameter_rows rows, gradient_rows g) {
    update_rows(by, rows, g);
}

/* The columns of a band from `first` on, a tile at a time. */
INLINE void update_by_tiles(const dense_layer *layer, band b, const product *g, const rule *by,
                            size_t first, real *tile) {

    for (size_t column = first; column < b.width; column += TILE_WIDTH)
        for (size_t row = 0, count; row < b.count; row += count) {
            count = next_tile_rows(b.count - row, b.width - column);
            parameter_rows target = rows_of(layer, b.first + row, count);
            target.w += b.column + column, target.width = smaller(TILE_WIDTH, b.width - column);

            multiply_tile(g, row, column, tile, count, target.width);
            update_rows(by, target, (gradient_rows){&one, 0, tile, TILE_WIDTH});
        }
}

/* As many columns as can be done by skipping the inputs that are 0. Returns how many. */
OUTLINE size_t update_by_skipping(const dense_layer *layer, band b, const product *g,
                                  const rule *by) {
    uint64_t nonzeros[BAND_ROWS][MOST_SKIP_WORDS];
    mark_transposed(nonzeros, g, b.count);
    vec strip[SKIP_VECTORS];
    size_t column = 0, words = (g->depth + SKIP_DEPTH - 1) / SKIP_DEPTH;
    for (size_t width; (width = next_skip_width(b.width - column)); column += width)
        for (size_t row = 0; row < b.count; row++) {
            parameter_rows target = rows_of(layer, b.first + row, 1);
            target.w += b.column + column, target.width = width;
            skip_strip(g, g->a + row, g->b + column, nonzeros[row], words, NULL, (real *)strip,
                       width);
            update_rows(by, target, (gradient_rows){&one, 0, (real *)strip, 0});
        }
    return column;
}

OUTLINE void update_band(const batch_run *run, const pass *p, band b) {
    const cmlp_network *net = run->chunk.net;
    const dense_layer *layer = &net->layers[b.layer];
    rule space;
    const rule *by = rule_for(net, layer, b.first == 0, &space);
    product g = band_product(p, b);
    g.c_stride = TILE_WIDTH;
    bool skipping = b.first && b.width >= NARROWEST_SKIP &&
                    g.depth <= MOST_SKIP_WORDS * SKIP_DEPTH &&
                    is_worth_skipping(g.a, g.a_step, g.depth, b.count);
    update_by_tiles(layer, b, &g, by, skipping ? update_by_skipping(layer, b, &g, by) : 0,
                    p->worker->tile);
}

static void update_stage(void *context, size_t share) {
    for_each_band(context, share, update_band);
}

static void update_from_chunk(cmlp_network *net, batch_run *run) {
    const pass *p = &run->chunk;
    run_stage(run, update_stage, 0);
    if (!p->data->x.starts || net->frozen) return;
    /* SGD is linear in the gradient: a row steps when first named, and later samples only add. */
    for (size_t r = 0; r < p->rows; r++) {
        row_set rows = read_sparse_inputs(p, r);
        step_terms(net, net->layers, &rows, row_in(p->s->layers->delta, p, net->layers, r));
    }
    tick(net, net->layers);
}

/* ---- A stored gradient ---- */

static real clip_stored(const cmlp_network *net, const scratch *s) {
    if (net->config.clip_norm == 0) return 1;
    double norm_squared = 0;
    for (size_t l = net->frozen; l < net->depth; l++) {
        const dense_layer *layer = &net->layers[l];
        for (size_t row = 0; row <= layer->inputs; row++)
            norm_squared += sum_lanes(
                add_squares(splat(0), s->layers[l].gradient + row * layer->stride, layer->width));
    }
    return clip_factor(net, norm_squared);
}

OUTLINE void update_from_stored(cmlp_network *net, const scratch *s) {
    real factor = clip_stored(net, s);
    for (size_t l = net->frozen; l < net->depth; l++) {
        const dense_layer *layer = &net->layers[l];
        gradient_rows g = {&factor, 0, s->layers[l].gradient, layer->stride};
        rule space;
        apply_gradient(rule_for(net, layer, true, &space), rows_of(layer, 0, 1), g);
        g.d += layer->stride;
        apply_gradient(rule_for(net, layer, false, &space), rows_of(layer, 1, layer->inputs), g);
    }
}

/* Copies one slot of the trainable layers to or from an array without padding. Returns its end. */
INLINE real *exchange_slot(cmlp_network *net, size_t slot, real *compact, const bool outward) {
    for (dense_layer *layer = net->layers + net->frozen; layer <= last_layer(net); layer++)
        for (size_t row = 0; row <= layer->inputs; row++, compact += layer->units) {
            real *own = biases_of(layer) + slot * layer->slot + row * layer->stride;
            if (outward)
                copy_out(compact, own, layer->units);
            else
                copy_in(own, compact, layer->units);
        }
    return compact;
}

/* The clipped gradient plus the decay, in the order of exchange_slot. */
static void compact_gradient(const cmlp_network *net, const scratch *s, real *compact) {
    real factor = clip_stored(net, s);
    for (size_t l = net->frozen; l < net->depth; l++) {
        const dense_layer *layer = &net->layers[l];
        for (size_t row = 0; row <= layer->inputs; row++, compact += layer->units) {
            real *g = s->layers[l].gradient + row * layer->stride,
                 *w = biases_of(layer) + row * layer->stride;
            vec decay = splat((real)decay_of(net, row == 0));
            for (size_t i = 0; i < layer->width; i += LANES)
                store(g + i, madd(decay, load(w + i), factor * load(g + i)));
            copy_out(compact, g, layer->units);
        }
    }
}

/* An extension works on copies, which are kept only if they are finite. */
OUTLINE bool update_by_extension(cmlp_network *net, const scratch *s, double rate) {
    const cmlp_extension *custom = net->custom_optimizer;
    real *end = s->compact;
    for (size_t slot = 0; slot <= net->slots; slot++) end = exchange_slot(net, slot, end, true);
    size_t total = (size_t)(end - s->compact), n = total / (1 + net->slots);
    compact_gradient(net, s, end);
    custom->optimizer(s->compact, end, s->compact + n, n, rate, last_layer(net)->updates + 1,
                      custom->state);
    if (!all_finite(s->compact, total)) return false;
    for (size_t slot = 0; slot <= net->slots; slot++)
        exchange_slot(net, slot, s->compact + slot * n, false);
    return true;
}
