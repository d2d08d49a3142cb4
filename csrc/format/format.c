/* A model as bytes: a header, tagged sections and a checksum. Nothing in it is trusted, and a
 * network is allocated only once the bytes are known to hold as many weights. */
#include "format.h"
#include "../platform/float_mode.h"

#define FORMAT_VERSION 3
#define TAG_BYTES 8

static const unsigned char magic[] = {0x89, 'C', 'M', 'L', 'P', '\r', '\n', 0x1a};

/* Predicting needs every section whose tag starts with a capital. Others may be passed over. */
enum { SETTINGS, LAYERS, TUNING, WEIGHTS, SCALERS, STATE, NAMES, REPLAY, SECTIONS };
static const char tags[SECTIONS][TAG_BYTES + 1] = {"SETTINGS", "LAYERS  ", "TUNING  ", "WEIGHTS ",
                                                   "SCALERS ", "state   ", "names   ", "replay  "};

/* Names are handled apart, except when saving. `tuning` passes from its section to the later. */
static void move_section(stream *s, cmlp_network *net, size_t section, cmlp_config *tuning) {
    s->host = &net->config.host;
    switch (section) {
    case SETTINGS: cmlp_move_settings(s, &net->config, &net->optimizer.slots); break;
    case LAYERS: cmlp_move_layers(s, net->described_layers, net->depth); break;
    case TUNING: *tuning = cmlp_move_tuning(s, net); break;
    case WEIGHTS: cmlp_move_weights(s, net, tuning); break;
    case SCALERS: cmlp_move_scalers(s, net); break;
    case STATE: cmlp_move_state(s, net, tuning); break;
    case REPLAY:
        if (HAS_REPLAY) cmlp_move_replay(s, net);
        break;
    default:
        if (s->to && net->feature_names_size)
            memcpy(s->to + s->at, net->feature_names.at, net->feature_names_size);
        advance(s, s->counts_the_most ? net->feature_names.room : net->feature_names_size);
    }
}

/* ---- Saving, which only reads the network ---- */

static void write_sections(stream *s, const cmlp_network *net) {
    cmlp_config tuning;
    for (size_t section = 0; section < SECTIONS; section++) {
        if (section == REPLAY && !net->config.replay) continue;
        if (s->to) memcpy(s->to + s->at, tags[section], TAG_BYTES);
        stream length = *s;
        length.at += TAG_BYTES;
        const uint64_t start = s->at += TAG_BYTES + sizeof(uint64_t);
        move_section(s, (cmlp_network *)net, section, &tuning);
        move_word(&length, s->at - start, UINT64_MAX);
    }
}

static size_t count_bytes(const cmlp_network *net, bool most) {
    stream count = {.mode = COUNTING, .at = HEADER_BYTES + CHECKSUM_BYTES, .counts_the_most = most};
    uint64_t mode = start_flushing(); /* as in saving, where it decides what counts as 0 */
    write_sections(&count, net);
    set_float_mode(mode);
    return count.at < SIZE_MAX ? (size_t)count.at : SIZE_MAX;
}

size_t cmlp_saved_size(const cmlp_network *net) { return count_bytes(net, false); }
size_t cmlp_largest_saved_size(const cmlp_network *net) { return count_bytes(net, true); }

cmlp_status cmlp_save_bytes(const cmlp_network *net, void *bytes, size_t capacity, size_t *size) {
    if (!net || (capacity && !bytes)) return CMLP_BAD_ARGUMENT;
    const size_t needed = cmlp_saved_size(net);
    if (size) *size = needed;
    if (capacity < needed) return CMLP_BUFFER_TOO_SMALL;
    stream header = {.mode = SAVING, .to = memcpy(bytes, magic, sizeof magic), .at = sizeof magic},
           body = {.mode = SAVING, .to = bytes, .at = HEADER_BYTES};
    uint64_t mode = start_flushing();
    write_sections(&body, net);
    set_float_mode(mode);
    move_word(&header, FORMAT_VERSION, UINT64_MAX);
    move_word(&header, body.at + CHECKSUM_BYTES, UINT64_MAX);
    uint32_t crc = cmlp_checksum(bytes, (size_t)body.at);
    move_local(&body, &crc, sizeof crc);
    return CMLP_OK;
}

/* ---- Loading ---- */

static cmlp_status check_envelope(const unsigned char *bytes, size_t size, uint64_t *version) {
    if (size && memcmp(bytes, magic, size < sizeof magic ? size : sizeof magic))
        return CMLP_NOT_A_MODEL;
    if (size < HEADER_BYTES + CHECKSUM_BYTES) return CMLP_TRUNCATED;
    stream s = {.mode = LOADING, .from = bytes, .at = sizeof magic, .size = size};
    *version = move_word(&s, 0, UINT64_MAX);
    const uint64_t stated_size = move_word(&s, 0, UINT64_MAX);
    if (*version > FORMAT_VERSION) return CMLP_NEWER_FORMAT;
    if (stated_size > size) return CMLP_TRUNCATED;
    uint32_t crc = 0;
    s.at = size - CHECKSUM_BYTES;
    move_local(&s, &crc, sizeof crc);
    return *version && stated_size == size && crc == cmlp_checksum(bytes, size - CHECKSUM_BYTES)
               ? CMLP_OK
               : CMLP_CORRUPT;
}

static cmlp_status find_sections(stream s, stream sections[SECTIONS]) {
    memset(sections, 0, SECTIONS * sizeof *sections);
    while (s.at < s.size) {
        const unsigned char *tag = advance(&s, TAG_BYTES);
        const uint64_t length = move_word(&s, 0, s.size);
        const unsigned char *content = advance(&s, length);
        if (s.malformed) return CMLP_CORRUPT;
        size_t k = 0;
        while (k < SECTIONS && memcmp(tag, tags[k], TAG_BYTES)) k++;
        if (k == SECTIONS && *tag >= 'A' && *tag <= 'Z') return CMLP_NEWER_FORMAT;
        if (k < SECTIONS && sections[k].from) return CMLP_CORRUPT;
        if (k < SECTIONS)
            sections[k] =
                (stream){.mode = LOADING, .from = content, .size = length, .version = s.version};
    }
    for (size_t k = 0; k < NAMES; k++)
        if (!sections[k].from) return CMLP_CORRUPT;
    return CMLP_OK;
}

static cmlp_status status_after(const stream *s) {
    if (s->lacks_memory) return CMLP_OUT_OF_MEMORY;
    return s->malformed || s->at != s->size ? CMLP_CORRUPT : CMLP_OK;
}

static cmlp_status read_sections(const stream sections[SECTIONS], cmlp_network *net, size_t first,
                                 size_t end, int mode) {
    cmlp_config tuning;
    for (size_t k = first; k < end; k++) {
        stream s = sections[k];
        s.mode = mode;
        move_section(&s, net, k, &tuning);
        TRY(status_after(&s));
    }
    return CMLP_OK;
}

static cmlp_status read_names(const stream sections[SECTIONS], cmlp_network *net) {
    return cmlp_set_feature_names(net, (const char *)sections[NAMES].from,
                                  (size_t)sections[NAMES].size);
}

/* A model without that section does not replay. */
static cmlp_status read_replay(const stream sections[SECTIONS], cmlp_network *net, int mode) {
    if (HAS_REPLAY && sections[REPLAY].from)
        return read_sections(sections, net, REPLAY, SECTIONS, mode);
    if (mode != LOADING) return CMLP_OK;
    cmlp_release_replay(net);
    net->config.replay = 0, net->config.replay_window = 0;
    return CMLP_OK;
}

static cmlp_status read_content(const stream sections[SECTIONS], cmlp_network *net) {
    TRY(read_sections(sections, net, TUNING, NAMES, LOADING));
    TRY(read_replay(sections, net, LOADING));
    cmlp_derive_state(net);
    return CMLP_OK;
}

/* `name` lies in the model. `given`: the host's extension of this name and the right kind, if any.
 */
static cmlp_status require(const char *name, const cmlp_extension *given, char *missing) {
    const size_t length = strlen(name);
    if (cmlp_is_reserved(name) || (length + 2 < CMLP_NAME_SIZE && name[length + 1]))
        return given ? CMLP_BAD_EXTENSION : CMLP_OK;
    if (!given && missing) memcpy(missing, name, length + 1);
    return given ? CMLP_OK : CMLP_MISSING_EXTENSION;
}

#define REQUIRE(host, name, function) \
    TRY(require(name, FIND_EXTENSION(host, name, function), missing))

static cmlp_status find_extensions(const cmlp_config *c, char *missing) {
    REQUIRE(&c->host, c->loss, loss);
    REQUIRE(&c->host, c->optimizer, optimizer);
    for (const cmlp_layer *layer = c->layers; layer < c->layers + c->layer_count; layer++) {
        if (layer->kind) REQUIRE(&c->host, layer->kind, forward);
        REQUIRE(&c->host, layer->activation, activation);
    }
    return CMLP_OK;
}

/* A setting that is out of range can only be damage; the rest are the loading program's doing. */
cmlp_status cmlp_load_shell(const cmlp_config *config, size_t slots, cmlp_network **net,
                            char *missing) {
    TRY(find_extensions(config, missing));
    const cmlp_status status = cmlp_create_shell(config, net);
    if (status == CMLP_OUT_OF_MEMORY || status == CMLP_BAD_ISA || status == CMLP_BAD_EXTENSION ||
        status == CMLP_BAD_ARGUMENT || (status == CMLP_BAD_DTYPE && !config->bfloat16))
        return status;
    if (status) return CMLP_CORRUPT;
    if (slots == (*net)->optimizer.slots) return CMLP_OK;
    return (*net)->optimizer.extension ? CMLP_BAD_EXTENSION : CMLP_CORRUPT;
}

static cmlp_status read_shell(stream sections[SECTIONS], const cmlp_host *host, cmlp_network **net,
                              char *missing) {
    cmlp_config config = cmlp_default_config(0, NULL, 0);
    size_t slots = 0;
    config.host = *host, config.learning_rate = 0;
    (sections->version == 2 ? cmlp_read_settings_2 : cmlp_move_settings)(&sections[SETTINGS],
                                                                         &config, &slots);
    TRY(status_after(&sections[SETTINGS]));
    if (config.layer_count > sections[LAYERS].size / CMLP_NAME_SIZE ||
        config.loss_parameter_count > sections[TUNING].size / sizeof(double))
        return CMLP_CORRUPT;
    cmlp_layer *layers = cmlp_allocate(host, config.layer_count * sizeof *layers);
    if (!layers) return CMLP_OUT_OF_MEMORY;
    cmlp_move_layers(&sections[LAYERS], layers, config.layer_count);
    config.layers = layers;
    cmlp_status status = status_after(&sections[LAYERS]);
    if (!status) status = cmlp_load_shell(&config, slots, net, missing);
    cmlp_release(host, layers);
    return status;
}

static stream body_of(const void *bytes, size_t size, uint64_t version) {
    return (stream){.mode = LOADING,
                    .from = bytes,
                    .at = HEADER_BYTES,
                    .size = size - CHECKSUM_BYTES,
                    .version = (unsigned)version};
}

static cmlp_status load_model(const void *bytes, size_t size, const cmlp_host *host,
                              cmlp_network **net, char *missing) {
    uint64_t version;
    TRY(check_envelope(bytes, size, &version));
    stream body = body_of(bytes, size, version), sections[SECTIONS];
    if (version == 1) return cmlp_load_version_1(&body, host, net, missing);
    TRY(find_sections(body, sections));
    TRY(read_shell(sections, host, net, missing));
    const uint64_t weight_bytes = (uint64_t)(*net)->parameters * (*net)->reals.bytes;
    if (sections[WEIGHTS].size != weight_bytes ||
        sections[STATE].size < (*net)->optimizer.slots * weight_bytes)
        return CMLP_CORRUPT;
    TRY(cmlp_allocate_storage(*net, false));
    TRY(read_names(sections, *net));
    return read_content(sections, *net);
}

cmlp_status cmlp_load_bytes(const void *bytes, size_t size, const cmlp_host *host,
                            cmlp_network **network, char missing[CMLP_NAME_SIZE]) {
    if (!network || (size && !bytes)) return CMLP_BAD_ARGUMENT;
    cmlp_network *net = NULL;
    cmlp_status status = load_model(bytes, size, host ? host : &(cmlp_host){0}, &net, missing);
    if (status) cmlp_destroy(net);
    *network = status ? NULL : net;
    return status;
}

/* Whether every array that a caller has sized for `net` is large enough for `saved` too. */
static bool fits_within(const cmlp_network *saved, const cmlp_network *net) {
    bool fits = saved->config.dtype == net->config.dtype && saved->depth == net->depth &&
                saved->config.inputs <= net->config.inputs && saved->parameters <= net->parameters;
    for (size_t l = 0; fits && l < net->depth; l++)
        fits = saved->layers[l].outputs <= net->layers[l].outputs;
    return fits;
}

/* A model with the network's own settings and layers is checked whole, and then read over it. */
cmlp_status cmlp_restore(cmlp_network *net, const void *bytes, size_t size) {
    if (!net || (size && !bytes)) return CMLP_BAD_ARGUMENT;
    uint64_t version;
    stream sections[SECTIONS];
    TRY(check_envelope(bytes, size, &version));
    if (version == FORMAT_VERSION && !find_sections(body_of(bytes, size, version), sections) &&
        !read_sections(sections, net, SETTINGS, TUNING, COMPARING)) {
        TRY(read_sections(sections, net, TUNING, NAMES, CHECKING));
        TRY(read_replay(sections, net, CHECKING));
        TRY(read_names(sections, net));
        cmlp_empty_scaler(&net->input_scaler);
        cmlp_empty_scaler(&net->target_scaler);
        return read_content(sections, net);
    }
    cmlp_network *saved;
    TRY(cmlp_load_bytes(bytes, size, &net->config.host, &saved, NULL));
    if (!fits_within(saved, net)) return cmlp_destroy(saved), CMLP_UNLIKE_NETWORKS;
    cmlp_replace(net, saved);
    return CMLP_OK;
}
