/* Each row's loss, and its delta d_L = dLoss/da_L, which replaces the output layer's a. The row's
 * weight, the damping of an outlier and the batch's 1 / B are folded into the delta. */
#pragma once

#include "../kernels/losses.h"
#include "check.h"
#include "forward.h"

INLINE bool is_softmax_cross_entropy(const cmlp_network *net) {
    return net->last->traits & JOINT && !net->custom_loss && net->loss == cross_entropy_id;
}

/* Lanes i to i + LANES of a row that is 1 at `index`, and else 0. */
INLINE vec one_hot(size_t index, size_t i) {
    return choose(MASK(lane_indices() == (real_bits)(index - i)), splat(1), splat(0));
}

INLINE size_t class_at(const cmlp_matrix *y, size_t row) {
    const void *label = row_address(y, row);
    return y->type == CMLP_INT64 ? (size_t)*(const int64_t *)label
                                 : (size_t)(int32_t)element(label, y->type, 0);
}

/* The usual classifier, in one pass: -log z[class], of which log(total) is added later. */
INLINE vec score_classes(const pass *p, real per_row, const bool single) {
    const scratch *s = p->s;
    const cmlp_matrix y = p->data->y;
    const row_block deltas = s->last->arrays.delta, outputs = s->last->z;
    const size_t n = p->net->last->outputs, first = first_row(p, single);
    vec squares = splat(0), *losses = s->losses;
    const real *damping = s->damping;
    const int64_t *subset = p->data->subset;
    for (size_t r = first, end = first + row_count(p, single), at = p->position; r < end;
         r++, at++) {
        const size_t label = class_at(&y, subset ? (size_t)subset[at] : at);
        const real *z = row_of(outputs, r), factor = single ? damping[r] : per_row * damping[r];
        real *delta = row_of(deltas, r);
        losses[r] = keep_first(splat(-delta[label]), 1, 0);
        size_t i = 0;
        do {
            const vec d = (load(z + i) - one_hot(label, i)) * factor;
            store(delta + i, d);
            squares = madd(d, d, squares);
        } while ((i += LANES) < n);
    }
    return squares;
}

OUTLINE real damp_outlying_target(const pass *p, const real *y, const real *weight, size_t n) {
    vec peaks = splat(0);
    for (size_t i = 0; i < n; i += LANES) {
        vec size = vabs(load(y + i)); /* a target of weight 0 is only a placeholder */
        peaks =
            vmax(peaks, weight ? choose(MASK(load(weight + i) != splat(0)), size, splat(0)) : size);
    }
    const real share = share_within_limit(peaks);
    p->worker->outlying_target |= share < 1;
    return share * share;
}

/* Row r's targets and weights. Returns what its gradient is multiplied by. */
INLINE real read_targets(const pass *p, size_t r) {
    const cmlp_matrix *weights = &p->data->weights;
    const column_scaler *scaler = &p->net->target_scaler;
    const size_t n = p->net->last->outputs, row = data_row(p, r);
    real *y = row_of(p->s->target, r), *weight = weights->values ? row_of(p->s->weight, r) : NULL;
    if (p->targets == ONE_OUTPUT)
        for (size_t i = 0; i < n; i += LANES) store(y + i, one_hot(p->output, i));
    else if (p->targets == OUTPUT_GRADIENTS)
        read_row(y, &p->data->y, row);
    else if (has_class_indices(p->net, p->data))
        for (size_t i = 0; i < n; i += LANES) store(y + i, one_hot(class_at(&p->data->y, row), i));
    else
        read_scaled_row(y, &p->data->y, row, scaler);
    if (weight && weights->columns == 1) fill(weight, (real)dense_element(weights, row, 0), n);
    if (weight && weights->columns > 1) read_row(weight, weights, row);
    const bool suspect = knows_usual_size(scaler) && p->purpose == TRAINING &&
                         p->targets == TARGETS && any_above(peaks_of(y, padded(n)), FARTHEST_SCORE);
    if (RARELY(suspect)) p->s->damping[r] *= damp_outlying_target(p, y, weight, n);
    if (RARELY(scaler->link) && p->targets == TARGETS) read_row(y, &p->data->y, row);
    return p->s->damping[r];
}

/* Automatic scaling is invisible, so a loss must come out in the user's units. */
INLINE bool hides_target_scale(const cmlp_network *net) {
    return net->target_scaler.kind == CMLP_SCALE_AUTO && scales_outputs(&net->target_scaler);
}

/* Writes each output's loss to the spare row, and dLoss/dz to the deltas'. */
OUTLINE void call_custom_loss(const pass *p, size_t r) {
    const size_t n = p->net->last->outputs;
    real *z = row_of(p->s->last->z, r), *y = row_of(p->s->target, r);
    if (hides_target_scale(p->net)) { /* then the output is linear, and its slopes are free */
        z = memcpy(row_of(p->s->last->slope, r), z, padded(n) * sizeof *z);
        unscale(z, &p->net->target_scaler, n);
        read_row(y, &p->data->y, data_row(p, r));
    }
    CALL_EXTENSION(p->net->custom_loss, loss, z, y, row_of(p->s->spare, r),
                   row_of(p->s->last->arrays.delta, r), n);
    if (hides_target_scale(p->net)) fill(z, 1, n);
}

/* `unit`: the user's units in one of the scaled targets'. */
INLINE with_slope built_in_term(const pass *p, outcome o, vec unit) {
    const cmlp_network *net = p->net;
    const with_slope scaled = loss_term(net->loss, o);
    if (!hides_target_scale(net)) return scaled;
    /* Training follows the scaled errors, so that each output counts alike in any units. */
    const with_slope seen = loss_term(
        net->loss, (outcome){o.a, (o.z - o.y) * unit, unit, splat(0), o.parameters, o.count});
    return (with_slope){seen.value, p->purpose == TRAINING ? scaled.slope : seen.slope};
}

/* With scaled sums, `o` is in the user's units. Training follows the scaled errors, within a limit,
 * as an exponential's can be huge. */
OUTLINE with_slope linked_term(const pass *p, size_t r, size_t i, outcome o) {
    const column_scaler *scaler = &p->net->target_scaler;
    const vec factor = load((const real *)scaler->factor + i);
    o.slope *= load((const real *)scaler->sum_unit + i);
    if (p->targets != TARGETS) return (with_slope){splat(0), o.y * o.slope};
    if (HAS_EXTENSIONS && p->net->custom_loss)
        return (with_slope){load(row_of(p->s->spare, r) + i), o.a * o.slope};
    const with_slope seen = loss_term(p->net->loss, o);
    /* A likelihood's slope is by the sum, and takes no f'. */
    const vec unit = p->net->engine->losses[p->net->loss].needs
                         ? load((const real *)scaler->sum_unit + i)
                         : splat(1);
    if (p->purpose != TRAINING) return (with_slope){seen.value, seen.slope * unit};
    o.z *= factor, o.y *= factor, o.slope *= factor;
    const vec slope = loss_term(p->net->loss, o).slope;
    return (with_slope){seen.value,
                        vmin(splat(FARTHEST_SCORE), vmax(splat(-FARTHEST_SCORE), slope))};
}

/* The loss of outputs i to i + LANES of row r, and its slope by a, or for a softmax by z. */
INLINE with_slope output_term(const pass *p, size_t r, size_t i, const bool is_plain) {
    const cmlp_network *net = p->net;
    const layer_scratch *s = p->s->last;
    const bool joint = !is_plain && net->last->traits & JOINT;
    const size_t given = net->config.loss_parameter_count, own = given > 1 ? i : 0;
    const outcome o = {load(row_of(s->arrays.a, r) + i),
                       load(row_of(s->z, r) + i),
                       joint ? splat(1) : load(row_of(s->slope, r) + i),
                       load(row_of(p->s->target, r) + i),
                       own ? net->loss_parameters + own : net->loss_parameters,
                       given > 1 ? given - i : 0};
    const column_scaler *scaler = &net->target_scaler;
    if (!is_plain && scaler->link) return linked_term(p, r, i, o);
    const vec unit = scaler->is_active ? 1 / load((const real *)scaler->factor + i) : splat(1);
    if (!is_plain && p->targets != TARGETS) return (with_slope){splat(0), o.y * o.slope * unit};
    if (HAS_EXTENSIONS && !is_plain && net->custom_loss)
        return (with_slope){load(row_of(p->s->spare, r) + i),
                            o.a * o.slope * (hides_target_scale(net) ? unit : splat(1))};
    if (joint && net->loss == cross_entropy_id) return softmax_cross_entropy_term(o);
    return built_in_term(p, o, unit);
}

/* `is_plain`: a built-in loss, on outputs that are no softmax and have no link. */
INLINE vec score_row(const pass *p, size_t r, real per_row, const bool is_plain) {
    const cmlp_network *net = p->net;
    const size_t n = net->last->outputs;
    const real factor = per_row * read_targets(p, r);
    const real *weight = p->data->weights.values ? row_of(p->s->weight, r) : NULL;
    real *delta = row_of(p->s->last->arrays.delta, r);
    if (HAS_EXTENSIONS && !is_plain && net->custom_loss && p->targets == TARGETS)
        call_custom_loss(p, r);
    vec loss = splat(0), squares = splat(0);
    for (size_t i = 0; i < n; i += LANES) {
        with_slope term = output_term(p, r, i, is_plain);
        if (weight)
            term = (with_slope){term.value * load(weight + i), term.slope * load(weight + i)};
        const vec d = keep_first(term.slope * factor, n - i, 0);
        loss += keep_first(term.value, n - i, 0);
        store(delta + i, d);
        squares = madd(d, d, squares);
    }
    p->s->losses[r] = loss;
    if (is_plain || !(net->last->traits & JOINT)) return squares;
    if (is_softmax_cross_entropy(net) && p->targets == TARGETS) return squares;
    through_softmax(delta, row_of(p->s->last->z, r), n);
    return squares_of(delta, n);
}

OUTLINE vec score_any_rows(const pass *p, real per_row) {
    vec squares = splat(0);
    for (size_t r = p->row; r < p->row + p->rows; r++) squares += score_row(p, r, per_row, false);
    return squares;
}

/* Returns the squares of the deltas. */
INLINE vec score(const pass *p, real per_row, const bool single) {
    const cmlp_network *net = p->net;
    const bool built_in = p->targets == TARGETS && !net->custom_loss;
    if (built_in && !(net->last->traits & JOINT) && !net->target_scaler.link) {
        vec squares = splat(0);
        for (size_t r = first_row(p, single), end = r + row_count(p, single); r < end; r++)
            squares += score_row(p, r, per_row, true);
        return squares;
    }
    if (built_in && net->loss == cross_entropy_id && p->data->y.columns == 1 &&
        !p->data->weights.values)
        return score_classes(p, per_row, single);
    return score_any_rows(p, per_row);
}

/* A sum of losses is sum + log(totals): one logarithm then serves dozens of softmaxes. */
typedef struct {
    double sum;
    real totals;
} loss_sum;

INLINE double total_loss(loss_sum loss) {
    return loss.totals == 1 ? loss.sum : loss.sum + real_log(loss.totals);
}

INLINE bool has_softmax_totals(const pass *p) {
    return is_softmax_cross_entropy(p->net) && p->targets == TARGETS;
}

/* What a softmax cross-entropy's row r adds to its `losses`. */
INLINE void add_softmax_total(loss_sum *loss, const pass *p, size_t r) {
    if (p->data->weights.values)
        loss->sum += *row_of(p->s->weight, r) * real_log(p->s->totals[r]);
    else if (RARELY(!((loss->totals *= p->s->totals[r]) < (real)1e28))) /* NaN comes this way too */
        *loss = (loss_sum){total_loss(*loss), 1};
}

INLINE void add_sample_loss(loss_sum *loss, const pass *p) {
    loss->sum += sum_lanes(*p->s->losses);
    if (has_softmax_totals(p)) add_softmax_total(loss, p, 0);
}

/* What those add for all the rows of a chunk. In double, a product of 8 totals cannot overflow. */
static double sum_of_log_totals(const pass *p) {
    const real *totals = p->s->totals;
    double sum = 0, product = 1;
    for (size_t r = 0; p->data->weights.values && r < p->rows; r++)
        sum += *row_of(p->s->weight, r) * real_log(totals[r]);
    for (size_t r = 0, rows = p->rows; !p->data->weights.values && r < rows;) {
        double eight = 1;
        for (size_t end = smaller(r + 8, rows); r < end; r++) eight *= totals[r];
        if (!((product *= eight) < 1e200)) sum += log(product), product = 1;
    }
    return sum + log(product);
}
