/* What is the same for every optimizer: finding it, its rate, and the memory for its state. */
#include "optimizer.h"

#include "../platform/memory.h"

#define FOR_EACH_PART(part, list) for (const state_part *part = (list); part && part->name; part++)

const optimizer_info *cmlp_find_optimizer(optimizer_lister *list, const char *name, bool adaptive) {
    const optimizer_info *found = NULL, *each;
    for (size_t i = 0; (each = list(i))->name; i++)
        if (same_name(name, each->name) && (!found || each->is_adaptive == adaptive)) found = each;
    return found ? found : each;
}

cmlp_status cmlp_adopt_optimizer(network_optimizer *o, optimizer_lister *list,
                                 const cmlp_extension *extension) {
    cmlp_config *c = o->config;
    const bool has_rate = c->learning_rate != CMLP_AUTOMATIC_RATE;
    o->extension = extension;
    o->info = cmlp_find_optimizer(list, extension ? NULL : c->optimizer, c->adaptive || !has_rate);
    if (!o->info->name && !extension) return CMLP_BAD_OPTIMIZER;
    c->optimizer = o->extension ? extension->name : o->info->name;
    if (!(c->adaptive = o->info->is_adaptive) && !has_rate)
        c->learning_rate = o->info->default_rate;
    o->slots = o->extension ? extension->slots : 0;
    FOR_EACH_PART(slot, o->info->slots) o->slots++;
    o->largest_step = LARGEST_STEP(c->dtype);
    TRY(o->info->adopt ? o->info->adopt(o) : CMLP_OK);
    o->rate.multiplier = 1;
    cmlp_derive_rate(o);
    o->rate.shown = o->rate.now;
    return CMLP_OK;
}

void cmlp_derive_rate(network_optimizer *o) {
    const double given = o->config->learning_rate;
    step_rate *rate = &o->rate;
    rate->now = (given == CMLP_AUTOMATIC_RATE ? o->info->default_rate : given) * rate->multiplier;
    rate->gradient_limit = o->largest_step * o->largest_step / greater(1, rate->now * rate->now);
    rate->overshoots = false;
    if (!o->info->retune) rate->adopted = rate->now;
    if (o->info->limit) o->info->limit(o);
    rate->quick_limit = (float)lesser(rate->gradient_limit / 2, FLT_MAX / 2);
}

/* ---- State ---- */

static size_t lanes_of(const network_optimizer *o) {
    return o->layers->parameters.kernels->reals.lanes;
}

static size_t part_length(const network_optimizer *o, size_t layer, const state_part *part,
                          size_t inputs, size_t units) {
    const size_t side = pair_stride(inputs, lanes_of(o));
    const size_t outputs = layer + 1 == o->config->layer_count ? units : 0;
    return part->each * (size_t[]){units > 0, inputs, units, outputs, side * side}[part->extent];
}

static size_t present_length(const network_optimizer *o, size_t layer, const state_part *part) {
    const matrix *m = &o->layers[layer].parameters;
    return part_length(o, layer, part, m->inputs, m->units);
}

static size_t number_bytes(const network_optimizer *o, const state_part *part) {
    return part->is_double ? sizeof(double) : o->layers->parameters.kernels->reals.bytes;
}

static size_t part_bytes(const network_optimizer *o, size_t layer, const state_part *part,
                         const layer_state *state) {
    const size_t length = part_length(o, layer, part, state->input_room, state->unit_room);
    return round_up(round_up(length, lanes_of(o)) * number_bytes(o, part), sizeof(double));
}

/* A part's numbers lie in one row or, if they are for pairs, in several. */
typedef struct {
    size_t count, length, stride; /* the last in bytes */
} part_rows;

static part_rows rows_of_part(const network_optimizer *o, size_t layer, const state_part *part,
                              const layer_state *state) {
    const size_t inputs = o->layers[layer].parameters.inputs;
    if (part->extent != PER_INPUT_PAIR) return (part_rows){1, present_length(o, layer, part), 0};
    return (part_rows){inputs <= WIDEST_PAIRED ? inputs : 0, inputs,
                       pair_stride(state->input_room, lanes_of(o)) * number_bytes(o, part)};
}

static void start_parts(const network_optimizer *o, size_t layer, layer_state *state) {
    FOR_EACH_PART(part, o->info->state)
    for (size_t i = 0; part->start != 0 && i < present_length(o, layer, part); i++)
        set_element(state->parts[part - o->info->state],
                    part->is_double ? CMLP_FLOAT64 : o->config->dtype, i, part->start);
}

cmlp_status cmlp_make_room_for_state(network_optimizer *o, size_t layer, size_t inputs,
                                     size_t units) {
    layer_state *old = &o->states[layer], roomy = *old;
    if (!o->info->state || !units || (inputs <= old->input_room && units <= old->unit_room))
        return CMLP_OK;
    roomy.input_room = room_for(inputs, old->input_room);
    roomy.unit_room = room_for(units, old->unit_room);
    uint64_t bytes = 0;
    FOR_EACH_PART(part, o->info->state) bytes += part_bytes(o, layer, part, &roomy);
    char *memory = cmlp_allocate(&o->config->host, bytes);
    if (!memory) return CMLP_OUT_OF_MEMORY;
    FOR_EACH_PART(part, o->info->state) {
        const ptrdiff_t k = part - o->info->state;
        roomy.parts[k] = memory;
        const part_rows from = rows_of_part(o, layer, part, old),
                        to = rows_of_part(o, layer, part, &roomy);
        for (size_t r = 0; *old->parts && r < from.count; r++)
            memcpy(memory + r * to.stride, (char *)old->parts[k] + r * from.stride,
                   from.length * number_bytes(o, part));
        memory += part_bytes(o, layer, part, &roomy);
    }
    if (!*old->parts) start_parts(o, layer, &roomy);
    cmlp_release(&o->config->host, *old->parts);
    *old = roomy;
    return CMLP_OK;
}

void cmlp_clear_state(network_optimizer *o, size_t layer) {
    layer_state *state = &o->states[layer];
    cmlp_clear_slots(&o->layers[layer].parameters);
    state->updates = 0;
    if (!*state->parts) return;
    FOR_EACH_PART(part, o->info->state)
    memset(state->parts[part - o->info->state], 0, part_bytes(o, layer, part, state));
    start_parts(o, layer, state);
}

void cmlp_release_optimizer(network_optimizer *o) {
    for (size_t l = 0; o->states && l < o->config->layer_count; l++)
        cmlp_release(&o->config->host, *o->states[l].parts);
    if (o->states)
        cmlp_release(&o->config->host, o->sgd), cmlp_release(&o->config->host, o->states);
}

cmlp_status cmlp_become_adaptive(network_optimizer *o, optimizer_lister *list) {
    network_optimizer next = *o;
    next.info = cmlp_find_optimizer(list, o->config->optimizer, true);
    if (!next.info->is_adaptive) return CMLP_BAD_RATE;
    for (size_t l = 0; l < o->config->layer_count; l++) {
        const matrix *m = &o->layers[l].parameters;
        TRY(cmlp_make_room_for_state(&next, l, m->inputs, m->units));
    }
    *o = next;
    o->config->adaptive = true;
    for (size_t l = 0; l < o->config->layer_count; l++) {
        const uint64_t updates = o->states[l].updates;
        cmlp_clear_state(o, l);
        if (o->layers[l].parameters.units) o->info->take_over(o, l, updates);
    }
    return CMLP_OK;
}

void cmlp_move_slots(stream *s, network_optimizer *o, size_t layer) {
    for (size_t slot = 0; slot < o->slots; slot++)
        cmlp_move_slot(s, &o->layers[layer].parameters, 1 + slot,
                       o->extension ? FINITE : o->info->slots[slot].range);
}

void cmlp_move_state_part(stream *s, network_optimizer *o, size_t layer, const state_part *part) {
    const part_rows rows = rows_of_part(o, layer, part, &o->states[layer]);
    for (size_t r = 0; rows.length && r < rows.count; r++)
        cmlp_move_reals(s, (char *)o->states[layer].parts[part - o->info->state] + r * rows.stride,
                        rows.length, number_bytes(o, part), part->range);
}
