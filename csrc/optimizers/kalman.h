/* A Kalman filter for each layer. docs/maths.md derives it.
 *
 * State:     a covariance P of each layer's inputs; the noise; a drift; and the last layer's trace,
 *            the fading sum of its recent steps. With a delay, two past copies of the weights.
 * Step:      W -= d (P x)^T / total, where total is 1 plus the prediction's variance over the
 * noise. P shrinks along P x, and grows by the drift. Idle rows: stand still in a wide layer. In
 * any other, they move with the inputs that they are known to go with. */
#pragma once

#include "calibration.h"
#include "covariance.h"

#define PRIOR 10         /* the variance of a unit's sum at first; of an output's, over the noise */
#define FIRST_PRIOR 60   /* the same in the first hidden layer */
#define HIDDEN_SHARE 0.6 /* of what a sample would tell a layer of one unit */
#define HIDDEN_DRIFT 0.03 /* over the last layer's */
#define FIRST_DRIFT 3e-4
#define LEAST_DRIFT 1e-6
#define DRIFT_GAIN 0.1 /* how far one sample's evidence moves the drift's logarithm */
#define RECENT 100     /* samples, in the trace and in the running means */

/* An output that is not linear gets no step beyond this, however flat its loss is. */
#define LONGEST_LOGIT_STEP 14
#define LONGEST_LOG_STEP 2

/* Of a first layer's inputs, for each sample of the delay. To copy more would slow sparse steps. */
#define WIDEST_WITH_PAST 1024

static const setting kalman_settings[] = {
    NUMBER(memory, CMLP_AUTO, 1, INFINITY, CMLP_BAD_KALMAN),
    SETTING(cmlp_config, delay, INTEGER_SETTING, CMLP_BAD_KALMAN, IN_SETTINGS, 0, 0, 1e6),
    {0},
};

/* The last layer's running means. */
typedef struct {
    double samples, weight;
    double squares, curvature; /* their ratio is the noise */
    double evidence_squares, drift;
} kalman_totals;

#define DOUBLES_IN(type) (sizeof(type) / sizeof(double))
#define ANY_SIZE {0, DBL_MAX}
#define ANY_VALUE {-DBL_MAX, DBL_MAX}

enum { BIAS_VARIANCE, VARIANCES, WITH_BIAS, PAIRS, KALMAN_TOTALS, ERROR_RECORDS, HISTOGRAMS };
static const state_part kalman_state[] = {
    {"bias_variance", ANY_SIZE, PER_LAYER, 1, true, 0},
    {"variances", ANY_SIZE, PER_INPUT, 1, false, 0},
    {"bias_covariances", ANY_VALUE, PER_INPUT, 1, false, 0},
    {"covariances", ANY_VALUE, PER_INPUT_PAIR, 1, false, 0},
    {"totals", ANY_SIZE, PER_LAYER, DOUBLES_IN(kalman_totals), true, 0},
    {"errors", ANY_SIZE, PER_OUTPUT, DOUBLES_IN(error_record), true, 0},
    {"histogram", ANY_SIZE, PER_OUTPUT, BINS, false, 0},
    {0},
};

/* As the matrix counts them. A past copy has the weights, and then their trace. */
enum { TRACE = 1, FIRST_PAST, SLOTS_WITH_DELAY = 5 };
static const state_part kalman_slots[] = {
    {.name = "trace", .range = ANY_VALUE},        {.name = "past_0", .range = ANY_VALUE},
    {.name = "past_trace_0", .range = ANY_VALUE}, {.name = "past_1", .range = ANY_VALUE},
    {.name = "past_trace_1", .range = ANY_VALUE}, {0},
};

static cmlp_status adopt_kalman(network_optimizer *o) {
    o->slots = o->config->delay ? SLOTS_WITH_DELAY : TRACE;
    return CMLP_OK;
}

INLINE size_t last_of(const network_optimizer *o) { return o->config->layer_count - 1; }

INLINE kalman_totals *totals_of(const network_optimizer *o) {
    return state_of(o, last_of(o), KALMAN_TOTALS);
}

INLINE error_record *records_of(const network_optimizer *o) {
    return state_of(o, last_of(o), ERROR_RECORDS);
}

/* Late answers to neighbouring samples tend to overlap. So many of them tell as much as one. */
INLINE double overlap_of(const network_optimizer *o) { return 1 + (double)o->config->delay / 4; }

/* A wide layer's prior is shared out among the inputs that are in use. */
INLINE covariance covariance_of(const network_optimizer *o, size_t l, const input_vector *x) {
    const size_t n = o->layers[l].inputs;
    const bool is_wide = n > WIDEST_PAIRED;
    size_t sharing = is_wide ? 1 : 1 + n;
    for (size_t i = 0; is_wide && i < x->count; i += LANES)
        sharing += count_bits(nonzero_lanes(load(x->values + i)));
    return (covariance){state_of(o, l, BIAS_VARIANCE),
                        state_of(o, l, VARIANCES),
                        state_of(o, l, WITH_BIAS),
                        is_wide ? NULL : state_of(o, l, PAIRS),
                        n,
                        pair_stride(o->states[l].input_room, LANES),
                        (l == 0 && last_of(o) > 0 ? FIRST_PRIOR : PRIOR) / (real)sharing};
}

/* Leaves the gain in the layer's `step`. */
OUTLINE real kalman_doubt(const network_optimizer *o, size_t l, layer_scratch *s,
                          const input_vector *x) {
    const covariance p = covariance_of(o, l, x);
    input_vector gain;
    const real doubt = find_gain(&p, x, s->scales.by_input, &gain);
    s->step.on_biases = gain.bias;
    return doubt;
}

/* The loss's unit: for the squared error, the variance of the errors. */
INLINE double noise_from(const network_optimizer *o, double squares, double curvature) {
    const bool is_known = !(o->layers[last_of(o)].traits & PROBABILITY) && squares > 0;
    return is_known && curvature > 0 ? greater(squares / curvature, BY_PRECISION(1e-30, 1e-200))
                                     : 1;
}

/* ---- Reading a sample ---- */

/* Sums over the outputs. The curvature h is the loss's by an output's sum, as if the error were of
 * its usual size, times the sample's weight. */
typedef struct {
    double weight, curvature, squares; /* the last of the deltas d */
    double along;                      /* of h d^2 */
    double unit;                       /* the mean curvature of a linear output, or else 1 */
} loss_shape;

/* How fast the loss's slope rises as the target falls, about the outputs from i on. */
INLINE vec stiffness_at(const seen_sample *x, const error_record *records, const real *slopes,
                        size_t i, size_t n) {
    vec_view spreads = {splat(0)};
    for (size_t j = i; j < smaller(n, i + LANES); j++)
        spreads.lane[j - i] = (real)records[j].spread;
    outcome o = {load(x->sums + i), load(x->outputs + i), load(slopes + i),
                 splat(0),          x->parameters,        0};
    const vec usual = choose(MASK(spreads.value > splat(0)), spreads.value,
                             vabs(o.z - load(x->targets + i))),
              reach = vmax(usual, madd(vabs(o.z), splat((real)JITTER), splat((real)1e-18)));
    const vec low = o.z - reach, high = o.z + reach;
    vec slopes_at[2];
    for (int side = 0; side < 2; side++)
        o.y = side ? high : low, slopes_at[side] = loss_term(x->loss, o).slope;
    return (slopes_at[0] - slopes_at[1]) / (high - low);
}

/* Leaves in `scales.by_unit` each output's error as the loss feels it, before any damping. */
OUTLINE loss_shape shape_of_loss(const weight_update *u, const seen_sample *x) {
    const size_t last = u->depth - 1, n = u->layers[last].outputs;
    const unsigned traits = u->layers[last].traits;
    const layer_scratch *s = &u->scratch[last];
    vec weights = splat(0), curvatures = splat(0), along = splat(0), units = splat(0);
    for (size_t i = 0; i < n; i += LANES) {
        const vec z = load(x->outputs + i), d = load(s->arrays.delta.at + i),
                  weight = keep_first(x->weights ? load(x->weights + i) : splat(1), n - i, 0);
        const vec k = keep_first(traits & JOINT
                                     ? splat(1)
                                     : stiffness_at(x, records_of(u->optimizer), s->slope.at, i, n),
                                 n - i, 0),
                  slope =
                      keep_first(traits & JOINT ? z * (1 - z) : load(s->slope.at + i), n - i, 0),
                  h = vabs(weight * k * slope);
        store(s->scales.by_unit + i, choose(MASK(weight * k * x->damping != splat(0)),
                                            vabs(d / (weight * k * x->damping)), splat(0)));
        weights += weight, curvatures += h, along = madd(h * d, d, along), units += k;
    }
    real sums[4];
    sum_four(sums, weights, curvatures, along, s->delta_squares);
    return (loss_shape){sums[0], sums[1] * x->damping, sums[3], sums[2] * x->damping,
                        traits & IDENTITY ? sum_lanes(units) / (double)n : 1};
}

/* How much a large doubt of the last layer may excuse. */
INLINE double excuse_for(double doubt) { return sqrt(1 + lesser(doubt, PRIOR)); }

/* The weight that is left to a sample with a wild error. */
INLINE double trust_in(const weight_update *u) {
    const size_t last = u->depth - 1;
    if (u->layers[last].traits & PROBABILITY) return 1;
    const layer_scratch *s = &u->scratch[last];
    const double excuse = excuse_for(s->notes[0]);
    double share = 1;
    for (size_t j = 0; j < u->layers[last].outputs; j++) {
        const double limit = error_limit(records_of(u->optimizer) + j, excuse);
        if (s->scales.by_unit[j] > limit) share = lesser(share, limit / s->scales.by_unit[j]);
    }
    return share * share;
}

/* All that a step is made from, beside each layer's gain. */
typedef struct {
    kalman_totals totals;    /* with this sample */
    double on_delta;         /* makes the deltas those of a loss with a usual weight of 1 */
    double noise, per_delta; /* the second: 1 / (noise |d|^2) */
    double step, learned;    /* on the last layer's d gain^T and gain gain^T */
} kalman_plan;

/* How much a layer's doubt adds to the prediction's, along the error. */
INLINE double reach_of(const weight_update *u, const kalman_plan *plan, size_t l) {
    return l + 1 == u->depth ? 1 : sum_lanes(u->scratch[l].delta_squares) * plan->per_delta;
}

INLINE kalman_plan plan_step(const weight_update *u, loss_shape loss) {
    const network_layer *last = &u->layers[u->depth - 1];
    const double outputs = (double)last->outputs, weight = loss.weight / outputs;
    kalman_plan plan = {.totals = *totals_of(u->optimizer)};
    kalman_totals *t = &plan.totals;
    const double on = plan.on_delta =
        trust_in(u) / (loss.unit * (t->weight > 0 ? t->weight : weight));
    if (!u->is_replay) {
        const double share = 1 / lesser(++t->samples, RECENT);
        t->weight += share * (weight - t->weight);
        t->squares += share * (on * on * loss.squares - t->squares);
        t->curvature += share * (on * loss.curvature - t->curvature);
    }
    plan.noise = noise_from(u->optimizer, t->squares, t->curvature);
    plan.per_delta = loss.squares > 0 ? 1 / (plan.noise * loss.squares) : 0;
    double doubt = 0;
    for (size_t l = u->first; l < u->depth; l++)
        doubt += reach_of(u, &plan, l) * greater(u->scratch[l].notes[0], 0);

    const bool is_joint = last->traits & JOINT;
    const double bend = last->traits & PROBABILITY ? sqrt(loss.squares) / LONGEST_LOGIT_STEP
                        : last->traits & COUNT     ? sqrt(loss.squares) / LONGEST_LOG_STEP
                                                   : 0;
    const double per_direction = 1 / (outputs - is_joint),
                 along = is_joint || !(loss.squares > 0) ? loss.curvature * per_direction
                                                         : loss.along / loss.squares,
                 told = on * (loss.curvature + bend) * per_direction;
    plan.step = u->optimizer->rate.now * on / (1 + on * (along + bend) * doubt);
    plan.learned = told / (1 + told * doubt * (1 + LEAST_LEFT));
    return plan;
}

/* ---- Judging a prediction that did not know its answer ---- */

/* If the error agrees with the recent steps, then larger ones would have made it smaller. */
INLINE void follow_errors(const weight_update *u, const input_vector *x, double on_delta) {
    const size_t last = u->depth - 1;
    const layer_scratch *s = &u->scratch[last];
    const matrix trace = slot_of(&u->layers[last].parameters, TRACE);
    kalman_totals *t = totals_of(u->optimizer);
    matrix_multiply_vector(&trace, x, s->scales.by_unit);
    const double evidence =
        -on_delta * dot_product(s->scales.by_unit, s->arrays.delta.at, trace.units);
    if (!(evidence * evidence < DBL_MAX)) return;
    t->evidence_squares += (evidence * evidence - t->evidence_squares) / lesser(t->samples, RECENT);
    const double half = evidence ? DRIFT_GAIN / overlap_of(u->optimizer) / 2 * evidence /
                                       sqrt(t->evidence_squares + DBL_MIN)
                                 : 0,
                 drift = t->drift > 0 ? t->drift : FIRST_DRIFT;
    t->drift = lesser(greater(drift * (1 + half) / (1 - half), LEAST_DRIFT), 1);
}

/* `past` is the copy that made the prediction, or -1. */
OUTLINE void judge_prediction(const weight_update *u, const seen_sample *x, double on_delta,
                              int past) {
    const network_optimizer *o = u->optimizer;
    const size_t last = u->depth - 1;
    const input_vector inputs = inputs_of(u->layers, u->scratch, last, &x->inputs);
    if (o->config->memory == CMLP_AUTO) follow_errors(u, &inputs, on_delta);
    if (u->layers[last].traits & JOINT) return;
    const double doubt = greater(u->scratch[last].notes[0], 0), widening = sqrt(1 + doubt),
                 excuse = excuse_for(doubt), lives = 1 + LIFE_PER_DELAY * (double)o->config->delay;
    for (size_t j = 0; j < u->layers[last].outputs; j++) {
        error_record *r = records_of(o) + j;
        const double size = fabs((double)x->outputs[j] - x->targets[j]);
        if ((x->weights && x->weights[j] == 0) || !(size <= DBL_MAX)) continue;
        count_error(r, (real *)state_of(o, last, HISTOGRAMS) + j * BINS, size,
                    (past < 0 ? r->spread : r->past_spreads[past]) * widening, lives);
        note_error_size(r, size, error_limit(r, excuse), widening, lives);
    }
}

INLINE bool keeps_past(const weight_update *u, size_t l) {
    return l > 0 || u->layers[l].inputs <= WIDEST_WITH_PAST * u->optimizer->config->delay;
}

INLINE void show_slot(const weight_update *u, ptrdiff_t slot) {
    for (size_t l = 0; l < u->depth; l++)
        if (keeps_past(u, l)) u->layers[l].parameters = slot_of(&u->layers[l].parameters, slot);
}

/* A late answer's own prediction was made `delay` samples ago. The weights are copied once in each
 * such period, so one of the last two copies is from half as old to one and a half times. */
OUTLINE void judge_late_prediction(const weight_update *u, const seen_sample *x, double on_delta) {
    const network_optimizer *o = u->optimizer;
    const size_t last = u->depth - 1;
    const uint64_t delay = o->config->delay,
                   samples = (uint64_t)lesser(totals_of(o)->samples, 0x1p53),
                   least_age = delay / 2 + 1;
    if (samples > least_age + delay) {
        const int past = (samples - 1 - least_age) / delay % 2;
        show_slot(u, FIRST_PAST + 2 * past);
        x->score_again(x);
        judge_prediction(u, x, on_delta, past);
        show_slot(u, -(FIRST_PAST + 2 * past));
    }
    if (samples % delay) return;
    const size_t past = samples / delay % 2;
    for (size_t l = 0; l < u->depth; l++)
        for (size_t slot = 0; keeps_past(u, l) && slot <= (l == last); slot++)
            matrix_copy_slot(&u->layers[l].parameters, FIRST_PAST + 2 * past + slot, slot);
    for (size_t j = 0; j < u->layers[last].outputs; j++)
        records_of(o)[j].past_spreads[past] =
            2 * records_of(o)[j].count > (double)delay ? records_of(o)[j].spread : 0;
}

/* ---- The step ---- */

/* A drift of q priors to a step, on inputs of size 1, is a memory of 1 / sqrt(q prior). */
INLINE double present_drift(const weight_update *u) {
    const network_optimizer *o = u->optimizer;
    const double memory = o->config->memory, followed = totals_of(o)->drift;
    if (u->is_replay) return 0;
    if (memory == CMLP_AUTO) return followed > 0 ? lesser(followed, 1) : FIRST_DRIFT;
    const double sharing = 1 + (double)smaller(u->layers[u->depth - 1].inputs, WIDEST_PAIRED);
    return lesser(sharing / (PRIOR * memory * memory), 1);
}

INLINE double step_for(const weight_update *u, const kalman_plan *plan, size_t l) {
    return l + 1 == u->depth ? plan->step : plan->step / plan->noise;
}

INLINE void step_layer(const weight_update *u, const seen_sample *x, const kalman_plan *plan,
                       size_t l, double drift) {
    const bool is_last = l + 1 == u->depth;
    const layer_scratch *s = &u->scratch[l];
    const matrix *m = &u->layers[l].parameters;
    const input_vector inputs = inputs_of(u->layers, u->scratch, l, &x->inputs),
                       gain = {s->scales.by_input, inputs.indices, inputs.count, s->step.on_biases};
    const covariance p = covariance_of(u->optimizer, l, &inputs);
    if (RARELY(s->notes[0] < 0)) {
        drop_covariances(&p);
        return;
    }
    const real step = (real)-step_for(u, plan, l);
    matrix_add_product(m, 1, &gain, step, s->arrays.delta.at);
    if (is_last && !u->is_replay) {
        const matrix trace = slot_of(m, TRACE);
        matrix_add_product(&trace, 1 - (real)1 / RECENT, &gain, step, s->arrays.delta.at);
    }
    const double learned = plan->learned * reach_of(u, plan, l) * (is_last ? 1 : HIDDEN_SHARE);
    narrow_covariance(
        &p, &inputs, s->scales.by_input, gain.bias,
        (covariance_step){(real)learned, (real)(is_last ? drift : HIDDEN_DRIFT * drift)});
}

/* False if a weight could overflow. */
INLINE bool is_safe_plan(const weight_update *u, const kalman_plan *plan) {
    const double limit = u->optimizer->largest_step * u->optimizer->largest_step;
    bool safe = plan->totals.squares + plan->totals.curvature + plan->learned < DBL_MAX;
    for (size_t l = u->first; l < u->depth; l++) {
        const double step = step_for(u, plan, l), doubt = fabs(u->scratch[l].notes[0]);
        safe &= (real)step < INFINITY &&
                step * sum_lanes(u->scratch[l].delta_squares) * step * (1 + doubt) < limit;
    }
    return safe;
}

static bool kalman_step(const weight_update *u, const seen_sample *x) {
    const loss_shape loss = shape_of_loss(u, x);
    if (loss.weight == 0) return true;
    for (size_t l = u->first; l < u->depth; l++) {
        const input_vector inputs = inputs_of(u->layers, u->scratch, l, &x->inputs);
        u->scratch[l].notes[0] = kalman_doubt(u->optimizer, l, &u->scratch[l], &inputs);
    }
    const kalman_plan plan = plan_step(u, loss);
    if (!is_safe_plan(u, &plan)) return false;

    const bool is_late = u->optimizer->config->delay > 0;
    const double drift = present_drift(u);
    *totals_of(u->optimizer) = plan.totals;
    if (!u->is_replay && !is_late) judge_prediction(u, x, plan.on_delta, -1);
    for (size_t l = u->first; l < u->depth; l++) step_layer(u, x, &plan, l, drift);
    if (!u->is_replay && is_late) judge_late_prediction(u, x, plan.on_delta);
    return true;
}

/* ---- The rest of its entry ---- */

/* Linear outputs share the noise out by the sizes of their own errors. */
static double kalman_noise(const network_optimizer *o, size_t output) {
    const network_layer *last = &o->layers[last_of(o)];
    const error_record *records = records_of(o);
    const double noise = noise_from(o, totals_of(o)->squares, totals_of(o)->curvature);
    double squares = 0;
    for (size_t j = 0; last->traits & IDENTITY && j < last->outputs; j++)
        squares += records[j].spread * records[j].spread / (double)last->outputs;
    const double own = records[output].spread * records[output].spread;
    return own > 0 && squares > 0 ? noise * (own / squares) : noise;
}

static double kalman_margin(const network_optimizer *o, size_t output, double coverage,
                            double doubt) {
    const double ratio =
        covering_ratio((const real *)state_of(o, last_of(o), HISTOGRAMS) + output * BINS, coverage,
                       sqrt(overlap_of(o)));
    return ratio < INFINITY ? ratio * records_of(o)[output].spread * sqrt(1 + doubt) : ratio;
}

/* The covariances are left as they are: to transform them too made no measurable difference. */
static void rescale_kalman_input(network_optimizer *o, size_t input, double ratio, double offset) {
    for (size_t slot = TRACE; slot <= o->slots; slot++) {
        matrix copy = slot_of(&o->layers->parameters, (ptrdiff_t)slot);
        cmlp_scale_inputs(&copy, input, copy.inputs, ratio, offset);
    }
}

static void rescale_kalman_output(network_optimizer *o, size_t output, double ratio,
                                  double offset) {
    const network_layer *last = &o->layers[last_of(o)];
    for (size_t slot = TRACE; slot <= o->slots; slot++) {
        matrix copy = slot_of(&last->parameters, (ptrdiff_t)slot);
        cmlp_scale_unit(&copy, output, ratio, slot % 2 == TRACE ? 0 : offset);
    }
    error_record *r = records_of(o) + output;
    r->spread *= ratio, r->tolerance *= ratio;
    r->past_spreads[0] *= ratio, r->past_spreads[1] *= ratio;
    totals_of(o)->squares *= pow(ratio, 2 / (double)last->outputs);
}

static const optimizer_kind kalman_optimizer = {{.name = "kalman",
                                                 .settings = kalman_settings,
                                                 .slots = kalman_slots,
                                                 .state = kalman_state,
                                                 .default_rate = 1,
                                                 .suits_scaling = true,
                                                 .steps_alone = true,
                                                 .adopt = adopt_kalman,
                                                 .rescale_input = rescale_kalman_input,
                                                 .rescale_output = rescale_kalman_output},
                                                .step_alone = kalman_step,
                                                .doubt = kalman_doubt,
                                                .noise = kalman_noise,
                                                .margin = kalman_margin};
