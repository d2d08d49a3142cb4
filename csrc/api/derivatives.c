/* Holds an extension's derivatives to finite differences of its values.
 *
 * Every kind is taken as a function from some variables to some values, whose sum it claims to
 * differentiate. A layer's variables are its inputs and its parameters, and its values are its
 * outputs times a random dy. */
#include "../base/random.h"
#include "../engine/network.h"

#define GUARD 16  /* numbers behind each array, besides room for a function written for doubles */
#define SWEEP 100 /* default points, from -4 to 4 */
#define LAYER_SIZE 8 /* a layer's default inputs, and rows */

/* What the functions are handed: X and its partner (targets or parameters), then the others. */
enum { AT, PARTNER, VALUES, DY, SLOPES, GRADIENT, ARRAYS };

typedef struct {
    const cmlp_extension *e;
    cmlp_points at;
    cmlp_finding *found;
    bool is_activation, is_layer;
    size_t room, lengths[ARRAYS];
    void *arrays[ARRAYS];
    double *here, *there; /* [outputs]: the values at the point, and beside it */
    double epsilon, usual_value;
} derivative_check;

#define IS_GIVEN(e, f) ((e)->f || ((e)->dtype == CMLP_FLOAT32 ? !!(e)->f32.f : !!(e)->f64.f))
#define INVOKE(e, f, ...)                                               \
    ((e)->f                       ? (e)->f(__VA_ARGS__, (e)->state)     \
     : (e)->dtype == CMLP_FLOAT32 ? (e)->f32.f(__VA_ARGS__, (e)->state) \
                                  : (e)->f64.f(__VA_ARGS__, (e)->state))

static double number_in(const derivative_check *c, int array, size_t i) {
    return element(c->arrays[array], c->e->dtype, i);
}

static void put_number(const derivative_check *c, int array, size_t i, double value) {
    set_element(c->arrays[array], c->e->dtype, i, value);
}

static void fill_array(const derivative_check *c, int array, double value) {
    for (size_t i = 0; i < c->lengths[array]; i++) put_number(c, array, i, value);
}

/* From -2 to 2. */
static double arbitrary(int array, size_t index) {
    return 4 * random_fraction(random_at(0, (uint64_t)array), index) - 2;
}

static double point_at(const derivative_check *c, size_t row, size_t i) {
    const size_t rows = c->at.rows, n = c->at.inputs;
    if (c->at.x) return c->at.x[row * n + i];
    if (c->is_layer) return arbitrary(AT, row * n + i);
    return 8 * (double)(i * rows + row) / (double)larger(1, rows * n - 1) - 4;
}

static void go_to_row(derivative_check *c, size_t row) {
    const cmlp_points *at = &c->at;
    const double *given = c->is_layer ? at->parameters : at->y;
    const size_t first = c->is_layer ? 0 : row * at->inputs;
    c->found->row = row;
    for (size_t i = 0; i < at->inputs; i++) put_number(c, AT, i, point_at(c, row, i));
    for (size_t i = 0; i < c->lengths[PARTNER]; i++)
        put_number(c, PARTNER, i,
                   given ? given[first + i] : arbitrary(PARTNER, first + i) / 4 + .5);
    for (size_t j = 0; j < c->lengths[DY]; j++)
        put_number(c, DY, j, arbitrary(DY, row * at->outputs + j));
}

/* After a call that was to write this array. Behind each array lies NaN. */
static cmlp_status check_written(const derivative_check *c, int array) {
    for (int k = 0; k < ARRAYS; k++)
        for (size_t i = c->lengths[k]; i < c->room; i++)
            if (!isnan(number_in(c, k, i))) return CMLP_WROTE_TOO_MUCH;
    for (size_t i = 0; i < c->lengths[array]; i++)
        if (!isfinite(number_in(c, array, i))) {
            c->found->column = i, c->found->at = c->is_layer ? NAN : number_in(c, AT, i);
            return CMLP_RESULT_NOT_FINITE;
        }
    return CMLP_OK;
}

static cmlp_status find_values(const derivative_check *c, double *values) {
    void *const *a = c->arrays;
    fill_array(c, VALUES, NAN), fill_array(c, SLOPES, NAN);
    if (c->is_activation)
        INVOKE(c->e, activation, a[AT], a[VALUES], c->at.inputs);
    else if (c->is_layer)
        INVOKE(c->e, forward, a[AT], a[PARTNER], a[VALUES], c->at.inputs, c->at.outputs);
    else
        INVOKE(c->e, loss, a[AT], a[PARTNER], a[VALUES], a[SLOPES], c->at.inputs);
    for (size_t j = 0; j < c->at.outputs; j++)
        values[j] = number_in(c, VALUES, j) * (c->is_layer ? number_in(c, DY, j) : 1);
    return check_written(c, VALUES);
}

/* The values here, and the derivatives that are claimed. A layer's gradient starts at `start`. */
static cmlp_status find_claims(const derivative_check *c, double start) {
    void *const *a = c->arrays;
    TRY(find_values(c, c->here));
    fill_array(c, GRADIENT, start);
    if (c->is_activation) INVOKE(c->e, slope, a[AT], a[VALUES], a[SLOPES], c->at.inputs);
    if (c->is_layer)
        INVOKE(c->e, backward, a[AT], a[PARTNER], a[DY], a[SLOPES], a[GRADIENT], c->at.inputs,
               c->at.outputs);
    TRY(check_written(c, SLOPES));
    return check_written(c, GRADIENT);
}

/* The values with variable i at `*value`, which is then what it was rounded to. */
static cmlp_status find_values_beside(const derivative_check *c, int array, size_t i,
                                      double *value) {
    const double before = number_in(c, array, i);
    put_number(c, array, i, *value);
    *value = number_in(c, array, i);
    const cmlp_status status = find_values(c, c->there);
    put_number(c, array, i, before);
    return status;
}

/* One slope for each unit cannot express that it depends on another. */
static cmlp_status refuse_coupling(const derivative_check *c, size_t row) {
    const size_t rows = c->at.rows, n = c->at.inputs;
    for (size_t i = 0; i < n; i++) {
        double other = point_at(c, (row + rows - 1) % rows, rows > 1 ? i : (i + n - 1) % n);
        TRY(find_values_beside(c, AT, i, &other));
        for (size_t j = 0; j < n; j++)
            if (j != i && fabs(c->there[j] - c->here[j]) > 8 * c->epsilon * fabs(c->here[j]))
                return c->found->column = i, c->found->other = j, CMLP_COUPLED_UNITS;
    }
    return CMLP_OK;
}

/* The claim must lie between the differences to the left and to the right, so a kink is no fault.
 * Only the values that change add their rounding to those. */
static cmlp_status compare_slope(const derivative_check *c, int array, size_t i, double claimed) {
    const double at = number_in(c, array, i), relative = cbrt(c->epsilon),
                 step = relative / 4 * greater(1, fabs(at));
    double sides[2] = {0, 0}, noise = c->usual_value;
    for (int side = 0; side < 2; side++) {
        double moved = side ? at + step : at - step, changed = 0;
        TRY(find_values_beside(c, array, i, &moved));
        for (size_t j = 0; j < c->at.outputs; j++) {
            sides[side] += (c->there[j] - c->here[j]) / (moved - at);
            if (c->there[j] != c->here[j])
                changed = hypot(changed, fabs(c->here[j]) + c->usual_value);
        }
        noise = greater(noise, changed);
    }
    const double error =
        greater(lesser(sides[0], sides[1]) - claimed, claimed - greater(sides[0], sides[1]));
    if (error <= relative * fabs(claimed) + 8 * c->epsilon * noise / step) return CMLP_OK;
    *c->found = (cmlp_finding){.row = c->found->row,
                               .column = i,
                               .is_parameter = array == PARTNER,
                               .at = at,
                               .claimed = claimed,
                               .measured = (sides[0] + sides[1]) / 2};
    return CMLP_WRONG_DERIVATIVE;
}

/* `claims` has room for each variable's. */
static cmlp_status compare_row(const derivative_check *c, double *claims) {
    const size_t n = c->at.inputs, count = c->lengths[GRADIENT];
    TRY(find_claims(c, 0));
    for (size_t i = 0; i < n + count; i++)
        claims[i] = i < n ? number_in(c, SLOPES, i) : number_in(c, GRADIENT, i - n);
    for (size_t i = 0; i < n + count; i++)
        TRY(compare_slope(c, i < n ? AT : PARTNER, i < n ? i : i - n, claims[i]));
    if (count) TRY(find_claims(c, 1));
    for (size_t i = 0; i < count; i++)
        if (fabs(number_in(c, GRADIENT, i) - 1 - claims[n + i]) > 1e-3 * (1 + fabs(claims[n + i])))
            return c->found->column = i, c->found->is_parameter = true, CMLP_GRADIENT_OVERWRITTEN;
    return CMLP_OK;
}

static cmlp_status compare_rows(derivative_check *c, double *claims) {
    for (size_t row = 0; row < c->at.rows; row++) {
        go_to_row(c, row);
        TRY(find_claims(c, 0));
        for (size_t j = 0; j < c->at.outputs; j++)
            c->usual_value += fabs(c->here[j]) / (double)c->at.outputs / (double)c->at.rows;
        if (c->is_activation) TRY(refuse_coupling(c, row));
    }
    for (size_t row = 0; row < c->at.rows; row++) {
        go_to_row(c, row);
        TRY(compare_row(c, claims));
    }
    return CMLP_OK;
}

static cmlp_status plan_check(derivative_check *c) {
    const cmlp_extension *e = c->e;
    cmlp_points *at = &c->at;
    c->is_activation = IS_GIVEN(e, activation) && IS_GIVEN(e, slope);
    c->is_layer = IS_GIVEN(e, forward) && IS_GIVEN(e, backward);
    if ((unsigned)e->dtype > CMLP_FLOAT64 ||
        c->is_activation + c->is_layer + IS_GIVEN(e, loss) != 1)
        return CMLP_BAD_EXTENSION;
    if ((at->x || at->y) && !(at->rows && at->inputs)) return CMLP_BAD_ARGUMENT;
    if (!at->inputs) at->inputs = c->is_layer ? LAYER_SIZE : c->is_activation ? 4 : 1;
    if (!at->rows) at->rows = c->is_layer ? LAYER_SIZE : larger(1, SWEEP / at->inputs);
    if (!at->outputs || !c->is_layer) at->outputs = at->inputs;
    const size_t count = c->is_layer ? at->parameter_count : 0,
                 longest = larger(larger(at->inputs, at->outputs), count);
    if (longest > CMLP_MAX_UNITS) return CMLP_TOO_LARGE;
    c->room = 2 * longest + GUARD;
    c->lengths[AT] = c->lengths[SLOPES] = at->inputs, c->lengths[VALUES] = at->outputs;
    c->lengths[PARTNER] = c->is_layer || c->is_activation ? count : at->inputs;
    c->lengths[DY] = c->is_layer ? at->outputs : 0, c->lengths[GRADIENT] = count;
    c->epsilon = e->dtype == CMLP_FLOAT32 ? FLT_EPSILON : DBL_EPSILON;
    return CMLP_OK;
}

cmlp_status cmlp_check_derivatives(const cmlp_extension *extension, const cmlp_points *points,
                                   cmlp_finding *finding) {
    if (!extension) return CMLP_BAD_ARGUMENT;
    cmlp_finding unread;
    derivative_check c = {.e = extension, .found = finding ? finding : &unread};
    *c.found = (cmlp_finding){0};
    if (points) c.at = *points;
    TRY(plan_check(&c));
    double *memory = cmlp_allocate(&c.at.host, (uint64_t)(ARRAYS + 2) * c.room * sizeof *memory);
    if (!memory) return CMLP_OUT_OF_MEMORY;
    for (int k = 0; k < ARRAYS; k++) {
        c.arrays[k] = memory + (size_t)(2 + k) * c.room;
        for (size_t i = 0; i < c.room; i++) put_number(&c, k, i, NAN);
    }
    c.here = memory + c.room, c.there = c.here + c.at.outputs;
    const cmlp_status status = compare_rows(&c, memory);
    cmlp_release(&c.at.host, memory);
    return status;
}
