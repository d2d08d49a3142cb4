/* A field of cmlp_config or cmlp_layer, described once. Its default, its check, its place in a
 * saved model and its exchange with Python all follow from this. Lists end with a NULL name. */
#pragma once

#include "basics.h"

typedef enum { FLAG_SETTING, INTEGER_SETTING, NUMBER_SETTING, NAME_SETTING } setting_type;

/* The section of a saved model that holds it. */
typedef enum { IN_SETTINGS, IN_TUNING, IN_REPLAY } setting_place;

typedef struct {
    const char *name;
    unsigned short offset, size;
    setting_type type;
    cmlp_status fault; /* if it is out of range */
    setting_place place;
    double initial; /* CMLP_AUTO is allowed where it is this */
    bounds range;
} setting;

#define LARGEST_SETTING 1e6

#define SETTING(owner, field, type, fault, place, initial, low, high)                             \
    {                                                                                             \
        #field, offsetof(owner, field), sizeof(((owner *)0)->field), type, fault, place, initial, \
        {                                                                                         \
            low, high                                                                             \
        }                                                                                         \
    }
#define FLAG(field, initial) \
    SETTING(cmlp_config, field, FLAG_SETTING, CMLP_OK, IN_SETTINGS, initial, 0, 1)
#define NUMBER(field, initial, low, high, fault) \
    SETTING(cmlp_config, field, NUMBER_SETTING, fault, IN_SETTINGS, initial, low, high)

#define FOR_EACH_SETTING(each, list) for (const setting *each = (list); each && each->name; each++)

/* A flag or an integer, of any width. CMLP_AUTO comes out as UINT64_MAX. */
static inline uint64_t integer_setting(const setting *each, const void *owner) {
    const void *at = (const char *)owner + each->offset;
    if (each->initial == CMLP_AUTO) return (uint64_t)*(const int *)at;
    if (each->size == 1) return *(const uint8_t *)at;
    uint32_t narrow;
    uint64_t wide;
    return each->size == 4 ? (memcpy(&narrow, at, 4), narrow) : (memcpy(&wide, at, 8), wide);
}

static inline void set_integer_setting(const setting *each, void *owner, uint64_t value) {
    const uint8_t byte = (uint8_t)value;
    const uint32_t narrow = (uint32_t)value;
    const void *from = each->size == 1 ? &byte : each->size == 4 ? (void *)&narrow : &value;
    memcpy((char *)owner + each->offset, from, each->size);
}

static inline double *number_setting(const setting *each, const void *owner) {
    return (double *)(void *)((char *)owner + each->offset);
}

static inline const char **name_setting(const setting *each, const void *owner) {
    return (const char **)(void *)((char *)owner + each->offset);
}
