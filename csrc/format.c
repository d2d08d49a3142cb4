/* The model format, which docs/format.md gives byte by byte. Nothing in it is trusted: a model is
 * allocated only once its sizes are known to add up to the bytes that are there. */
#include "network.h"
#include "stream.h"

#define FORMAT_VERSION 1
#define HEADER_BYTES 24
#define CHECKSUM_BYTES 4

static const char magic[8] = "\x89"
                             "CMLP\r\n\x1a";

static void move_settings(stream *s, cmlp_config *c, size_t *slots) {
    MOVE_INTEGER(s, cmlp_type, c->dtype, CMLP_FLOAT64);
    MOVE_INTEGER(s, size_t, c->inputs, CMLP_MAX_UNITS);
    MOVE_INTEGER(s, size_t, c->layer_count, CMLP_MAX_LAYERS);
    move_name(s, &c->loss);
    move_name(s, &c->optimizer);
    MOVE_INTEGER(s, size_t, *slots, CMLP_MAX_SLOTS);
    move_double(s, &c->learning_rate);
    move_double(s, &c->momentum);
    MOVE_INTEGER(s, bool, c->nesterov, 1);
    move_double(s, &c->beta1);
    move_double(s, &c->beta2);
    move_double(s, &c->epsilon);
    move_double(s, &c->weight_decay);
    MOVE_INTEGER(s, bool, c->decay_biases, 1);
    move_double(s, &c->clip_norm);
    MOVE_INTEGER(s, cmlp_init, c->init, CMLP_INIT_HE);
    MOVE_INTEGER(s, cmlp_scale, c->scale, CMLP_SCALE_STANDARD);
    MOVE_INTEGER(s, bool, c->scale_targets, 1);
    MOVE_INTEGER(s, uint64_t, c->scale_window, UINT64_MAX);
    MOVE_INTEGER(s, uint64_t, c->seed, UINT64_MAX);
    MOVE_INTEGER(s, size_t, c->threads, SIZE_MAX);
}

static void move_descriptions(stream *s, cmlp_layer *layers, size_t count) {
    for (cmlp_layer *layer = layers; layer < layers + count; layer++) {
        MOVE_INTEGER(s, size_t, layer->units, CMLP_MAX_UNITS);
        move_name(s, &layer->activation);
        move_double(s, &layer->dropout);
    }
}

/* Rows without their padding. Counting needs no storage, and no time. */
static void move_rows(stream *s, void *values, size_t first, size_t rows, size_t stride,
                      size_t columns, size_t size) {
    if (!s->to && !s->from)
        s->at += (uint64_t)rows * columns * size;
    else
        for (size_t row = 0; row < rows; row++)
            move_reals(s, (char *)values + (first + row * stride) * size, columns, size);
}

/* Lagging rows are saved as they are, with their stamps: catching up would change the rounding. */
static void move_layer(stream *s, const cmlp_network *net, dense_layer *layer) {
    MOVE_INTEGER(s, uint64_t, layer->updates, UINT64_MAX);
    move_double(s, &layer->beta1_power);
    move_double(s, &layer->beta2_power);
    MOVE_INTEGER(s, uint32_t, layer->clock, CLOCK_LIMIT - 1);
    move(s, layer->stamps, layer->inputs, sizeof *layer->stamps);
    for (size_t slot = 0; slot <= net->slots; slot++)
        move_rows(s, layer->values, slot * layer->slot, 1 + layer->inputs, layer->stride,
                  layer->units, net->engine->real_bytes);
}

static void move_scaler(stream *s, column_scaler *scaler) {
    if (!scaler->kind) return;
    MOVE_INTEGER(s, cmlp_scaler_state, scaler->state, CMLP_FROZEN);
    move_rows(s, scaler->statistics, 0, STATS, scaler->capacity, scaler->columns, sizeof(double));
}

static void move_backlog(stream *s, cmlp_network *net) {
    gradient_backlog *backlog = &net->backlog;
    const dense_layer *first = net->layers;
    size_t bytes = net->engine->real_bytes;
    move_rows(s, backlog->inputs, 0, backlog->count, backlog->x_stride, first->inputs, bytes);
    move_rows(s, backlog->deltas, 0, backlog->count, first->width, first->units, bytes);
}

/* It decides the size of the rest, so it comes before the state. */
static void move_backlog_count(stream *s, cmlp_network *net) {
    MOVE_INTEGER(s, uint32_t, net->backlog.count, BACKLOG_STEPS - 1);
}

static void move_state(stream *s, cmlp_network *net) {
    MOVE_INTEGER(s, uint64_t, net->samples, UINT64_MAX);
    MOVE_INTEGER(s, uint64_t, net->epochs, UINT64_MAX);
    MOVE_INTEGER(s, size_t, net->frozen, net->depth);
    move_double(s, &net->rate_in_use);
    move_double(s, &net->shown_rate);
    move_double(s, &net->multiplier);
    move_double(s, &net->curvature.count);
    move_double(s, &net->curvature.mean);
    move_double(s, &net->curvature.level);
    for (size_t l = 0; l < net->depth; l++) move_layer(s, net, &net->layers[l]);
    move_backlog(s, net);
    move_scaler(s, &net->input_scaler);
    move_scaler(s, &net->target_scaler);
}

/* For counting and saving, which only read. */
static void move_body(stream *s, const cmlp_network *network) {
    cmlp_network *net = (cmlp_network *)network;
    move_settings(s, &net->config, &net->slots);
    move_descriptions(s, net->described_layers, net->depth);
    move_backlog_count(s, net);
    move_state(s, net);
}

static uint64_t measure(const cmlp_network *net) {
    stream count = {.at = HEADER_BYTES + CHECKSUM_BYTES};
    move_body(&count, net);
    return count.at;
}

size_t cmlp_saved_size(const cmlp_network *net) { return (size_t)measure(net); }

void cmlp_save_bytes(const cmlp_network *net, void *bytes) {
    stream s = {.to = memcpy(bytes, magic, sizeof magic), .at = sizeof magic};
    move_word(&s, FORMAT_VERSION, UINT64_MAX);
    move_word(&s, measure(net), UINT64_MAX);
    move_body(&s, net);
    uint32_t crc = checksum(bytes, (size_t)s.at);
    move(&s, &crc, 1, sizeof crc);
}

static cmlp_status check_envelope(const unsigned char *bytes, size_t size) {
    if (size && memcmp(bytes, magic, size < sizeof magic ? size : sizeof magic))
        return CMLP_NOT_A_MODEL;
    if (size < HEADER_BYTES + CHECKSUM_BYTES) return CMLP_TRUNCATED;
    stream s = {.from = bytes, .at = sizeof magic, .size = size};
    uint64_t version = move_word(&s, 0, UINT64_MAX), stated_size = move_word(&s, 0, UINT64_MAX);
    if (version > FORMAT_VERSION) return CMLP_NEWER_FORMAT;
    if (stated_size > size) return CMLP_TRUNCATED;
    uint32_t crc = 0;
    s.at = size - CHECKSUM_BYTES;
    move(&s, &crc, 1, sizeof crc);
    return version && stated_size == size && crc == checksum(bytes, size - CHECKSUM_BYTES)
               ? CMLP_OK
               : CMLP_CORRUPT;
}

static cmlp_status find_names(const cmlp_config *c, char *missing) {
    for (size_t i = 0; i < c->layer_count + 2; i++) {
        const char *name = i == 0 ? c->loss : i == 1 ? c->optimizer : c->layers[i - 2].activation;
        const cmlp_extension *given = cmlp_find_extension(&c->host, name);
        bool fits = given && (i == 0   ? !!given->loss
                              : i == 1 ? !!given->optimizer
                                       : !!given->activation);
        if (fits || cmlp_is_builtin(name)) continue;
        if (missing) memcpy(missing, name, strlen(name) + 1);
        return CMLP_MISSING_EXTENSION;
    }
    return CMLP_OK;
}

/* A setting that is out of range can only be damage; the rest are the loading program's doing. */
static cmlp_status as_load_status(cmlp_status status) {
    bool hosts = status == CMLP_OUT_OF_MEMORY || status == CMLP_BAD_DTYPE ||
                 status == CMLP_BAD_ISA || status == CMLP_BAD_EXTENSION ||
                 status == CMLP_BAD_ARGUMENT;
    return !status || hosts ? status : CMLP_CORRUPT;
}

static cmlp_status load_shell(stream *s, cmlp_config config, cmlp_network **net, char *missing) {
    size_t slots = 0;
    move_settings(s, &config, &slots);
    if (s->malformed) return CMLP_CORRUPT;
    cmlp_layer *layers = cmlp_allocate(&config.host, config.layer_count * sizeof *layers);
    if (!layers) return CMLP_OUT_OF_MEMORY;
    move_descriptions(s, layers, config.layer_count);
    config.layers = layers;
    cmlp_status status = s->malformed ? CMLP_CORRUPT : find_names(&config, missing);
    if (!status) status = as_load_status(cmlp_create_shell(&config, net));
    cmlp_release(&config.host, layers);
    if (status || slots == (*net)->slots) return status;
    return (*net)->custom_optimizer ? CMLP_BAD_EXTENSION : CMLP_CORRUPT;
}

static cmlp_status load(const unsigned char *bytes, size_t size, const cmlp_host *host,
                        cmlp_network **net, char *missing) {
    TRY(check_envelope(bytes, size));
    stream s = {.from = bytes, .at = HEADER_BYTES, .size = size - CHECKSUM_BYTES};
    TRY(load_shell(&s, (cmlp_config){.host = host ? *host : (cmlp_host){0}}, net, missing));
    move_backlog_count(&s, *net);
    if (measure(*net) != size) return CMLP_CORRUPT;
    TRY(cmlp_allocate_storage(*net));
    if ((*net)->backlog.count) TRY(cmlp_allocate_backlog(*net));
    move_state(&s, *net);
    if (s.malformed || !cmlp_is_sound(*net)) return CMLP_CORRUPT;
    cmlp_derive_state(*net);
    return CMLP_OK;
}

cmlp_status cmlp_load_bytes(const void *bytes, size_t size, const cmlp_host *host,
                            cmlp_network **network, char missing[CMLP_NAME_SIZE]) {
    if (!network || (size && !bytes)) return CMLP_BAD_ARGUMENT;
    cmlp_network *net = NULL;
    cmlp_status status = load(bytes, size, host, &net, missing);
    if (status) cmlp_destroy(net);
    *network = status ? NULL : net;
    return status;
}

cmlp_status cmlp_restore(cmlp_network *net, const void *bytes, size_t size) {
    cmlp_network *saved;
    TRY(cmlp_load_bytes(bytes, size, &net->config.host, &saved, NULL));
    cmlp_replace(net, saved);
    return CMLP_OK;
}
