/* The settings that belong to no built-in, in the order in which they are saved. */
#include "setup.h"

#define ANY_INTEGER 0x1p64
#define INTEGER(field, place, initial, low, high, fault) \
    SETTING(cmlp_config, field, INTEGER_SETTING, fault, place, initial, low, high)
#define NAME(owner, field) SETTING(owner, field, NAME_SETTING, CMLP_OK, IN_SETTINGS, 0, 0, 0)
#define TUNED(field, initial, fault) \
    SETTING(cmlp_config, field, NUMBER_SETTING, fault, IN_TUNING, initial, 0, LARGEST_SETTING)

const setting cmlp_network_settings[] = {
    INTEGER(dtype, IN_SETTINGS, CMLP_FLOAT32, 0, CMLP_FLOAT64, CMLP_BAD_DTYPE),
    INTEGER(inputs, IN_SETTINGS, 0, 0, CMLP_MAX_UNITS, CMLP_TOO_LARGE),
    INTEGER(height, IN_SETTINGS, 0, 0, CMLP_MAX_UNITS, CMLP_BAD_SIZES),
    INTEGER(width, IN_SETTINGS, 0, 0, CMLP_MAX_UNITS, CMLP_BAD_SIZES),
    INTEGER(layer_count, IN_SETTINGS, 0, 0, CMLP_MAX_LAYERS, CMLP_TOO_LARGE),
    NAME(cmlp_config, loss),
    INTEGER(loss_parameter_count, IN_SETTINGS, 0, 0, CMLP_MAX_UNITS, CMLP_BAD_LOSS_PARAMETERS),
    NAME(cmlp_config, optimizer),
    FLAG(decay_biases, true),
    NUMBER(clip_norm, 0, 0, DBL_MAX, CMLP_BAD_CLIP),
    INTEGER(init, IN_SETTINGS, CMLP_INIT_AUTO, 0, CMLP_INIT_HE, CMLP_BAD_INIT),
    INTEGER(scale, IN_SETTINGS, CMLP_SCALE_AUTO, 0, CMLP_SCALE_AUTO, CMLP_BAD_SCALE),
    INTEGER(scale_targets, IN_SETTINGS, CMLP_AUTO, 0, 1, CMLP_BAD_SCALE_TARGETS),
    INTEGER(scale_window, IN_SETTINGS, 0, 0, ANY_INTEGER, CMLP_OK),
    INTEGER(seed, IN_SETTINGS, 0, 0, ANY_INTEGER, CMLP_OK),
    FLAG(missing, false),
    FLAG(bfloat16, false),
    FLAG(steady, false),
    TUNED(learning_rate, CMLP_AUTOMATIC_RATE, CMLP_BAD_RATE),
    TUNED(weight_decay, 0, CMLP_BAD_DECAY),
    INTEGER(threads, IN_TUNING, 0, 0, (double)SIZE_MAX, CMLP_OK),
    INTEGER(replay, IN_REPLAY, 0, 0, LARGEST_REPLAY, CMLP_BAD_REPLAY),
    INTEGER(replay_window, IN_REPLAY, 0, 0, (double)LARGEST_REPLAY_WINDOW, CMLP_BAD_REPLAY),
    {0},
};

#define OF_LAYER(field, type, high, fault) \
    SETTING(cmlp_layer, field, type, fault, IN_SETTINGS, 0, 0, high)

const setting cmlp_layer_settings[] = {
    NAME(cmlp_layer, kind),
    OF_LAYER(units, INTEGER_SETTING, CMLP_MAX_UNITS, CMLP_TOO_LARGE),
    NAME(cmlp_layer, activation),
    OF_LAYER(dropout, NUMBER_SETTING, 1 - DBL_EPSILON / 2, CMLP_BAD_DROPOUT),
    OF_LAYER(kernel[0], INTEGER_SETTING, (double)SIZE_MAX, CMLP_OK),
    OF_LAYER(kernel[1], INTEGER_SETTING, (double)SIZE_MAX, CMLP_OK),
    OF_LAYER(stride[0], INTEGER_SETTING, (double)SIZE_MAX, CMLP_OK),
    OF_LAYER(stride[1], INTEGER_SETTING, (double)SIZE_MAX, CMLP_OK),
    OF_LAYER(same_padding, FLAG_SETTING, 1, CMLP_OK),
    OF_LAYER(parameters, INTEGER_SETTING, CMLP_MAX_UNITS, CMLP_TOO_LARGE),
    {0},
};

/* The network's settings, and then each optimizer's in turn. */
static bool next_list(size_t *index, const setting **list) {
    const optimizer_info *info = *index ? cmlp_baseline_f32.optimizers(*index - 1) : NULL;
    *list = info ? info->settings : cmlp_network_settings;
    return (*index)++ == 0 || info->name;
}

const setting *cmlp_find_setting(const char *name) {
    const setting *list;
    for (size_t index = 0; next_list(&index, &list);)
        FOR_EACH_SETTING(each, list) if (same_name(each->name, name)) return each;
    return NULL;
}

const setting *cmlp_optimizer_settings(const char *name) {
    return cmlp_find_optimizer(cmlp_baseline_f32.optimizers, name, false)->settings;
}

cmlp_config cmlp_default_config(size_t inputs, const cmlp_layer *layers, size_t layer_count) {
    cmlp_config config = {.layers = layers, .optimizer = "sgd"};
    const setting *list;
    for (size_t index = 0; next_list(&index, &list);) FOR_EACH_SETTING(each, list) {
            if (each->type == NUMBER_SETTING) *number_setting(each, &config) = each->initial;
            if (each->type < NUMBER_SETTING)
                set_integer_setting(each, &config, (uint64_t)(int)each->initial);
        }
    config.inputs = inputs, config.layer_count = layer_count;
    return config;
}

cmlp_status cmlp_check_settings(const setting *list, const void *owner) {
    FOR_EACH_SETTING(each, list) {
        if (each->type == NAME_SETTING) continue;
        const double value = each->type == NUMBER_SETTING ? *number_setting(each, owner)
                             : each->initial == CMLP_AUTO
                                 ? (double)(int64_t)integer_setting(each, owner)
                                 : (double)integer_setting(each, owner);
        if (!is_within(value, each->range) && !(value == CMLP_AUTO && each->initial == CMLP_AUTO))
            return each->fault;
    }
    return CMLP_OK;
}

bool cmlp_is_reserved(const char *name) {
    const char *each = "linear\0relu\0leaky_relu\0tanh\0sigmoid\0softplus\0silu\0exp\0softmax\0"
                       "squared_error\0cross_entropy\0absolute_error\0huber\0poisson\0"
                       "dense\0conv\0max_pool\0average_pool\0sgd\0adam\0";
    while (*each && !same_name(each, name)) each += strlen(each) + 1;
    return *each;
}
