/* Moves little-endian fields to or from bytes. One description of the format then serves for
 * measuring, saving, checking and loading, and they cannot disagree. */
#pragma once

#include "basics.h"

typedef struct {
    enum {
        COUNTING,
        SAVING,
        COMPARING, /* whether saving would write these very bytes */
        CHECKING,  /* as loading, but nothing is stored */
        LOADING
    } mode;
    unsigned char *to;
    const unsigned char *from;
    uint64_t at, size;     /* `size` bounds reading */
    const cmlp_host *host; /* of the network, unless reading */
    unsigned version;      /* of the format, while reading */
    bool counts_the_most;  /* that learning could make of each part, and not what there is now */
    bool malformed, lacks_memory;
} stream;

static inline bool is_reading(const stream *s) { return s->mode >= CHECKING; }

static inline void copy_little_endian(void *to, const void *from, size_t count, size_t size) {
    const union {
        uint16_t word;
        unsigned char first;
    } probe = {1};
    if (probe.first)
        memcpy(to, from, count * size);
    else
        for (size_t i = 0; i < count * size; i++)
            ((unsigned char *)to)[i] = ((const unsigned char *)from)[i ^ (size - 1)];
}

/* Passes over some bytes. Returns them, or NULL if the stream has none or too few. */
static inline const unsigned char *advance(stream *s, uint64_t bytes) {
    const bool fits = s->from && s->at <= s->size && bytes <= s->size - s->at;
    s->malformed |= s->from && !fits;
    s->at += bytes;
    return fits ? s->from + s->at - bytes : NULL;
}

/* One number of up to 8 bytes, in a local variable: reading fills it in, even if only checking. */
static inline void move_local(stream *s, void *value, size_t size) {
    unsigned char own[8];
    copy_little_endian(own, value, 1, size);
    if (s->mode == SAVING) memcpy(s->to + s->at, own, size);
    const unsigned char *bytes = advance(s, size);
    if (bytes && s->mode == COMPARING) s->malformed |= memcmp(own, bytes, size) != 0;
    if (bytes && is_reading(s)) copy_little_endian(value, bytes, 1, size);
}

/* Returns the number that was saved or read, or 0 if that is too large. */
static inline uint64_t move_word(stream *s, uint64_t value, uint64_t largest) {
    move_local(s, &value, sizeof value);
    s->malformed |= value > largest;
    return value > largest ? 0 : value;
}

/* An integer field of any type, as 8 bytes. Only loading writes to it: others may be reading. */
#define MOVE_INTEGER(s, type, field, largest)                     \
    do {                                                          \
        uint64_t word = move_word(s, (uint64_t)(field), largest); \
        if ((s)->mode == LOADING) (field) = (type)word;           \
    } while (0)

static inline double move_double(stream *s, double *field, bounds within) {
    double value = *field;
    move_local(s, &value, sizeof value);
    s->malformed |= is_reading(s) && !is_within(value, within);
    if (s->mode == LOADING) *field = value;
    return value;
}

/* A name, padded with NULs, but for a 1 after the first if it is `marked`. A loaded one points into
 * the bytes. */
static inline void move_name(stream *s, const char **name, bool marked) {
    char padded[CMLP_NAME_SIZE] = {0};
    if (!is_reading(s)) memcpy(padded, *name, strlen(*name));
    if (!is_reading(s) && marked) padded[strlen(*name) + 1] = 1;
    if (s->mode == SAVING) memcpy(s->to + s->at, padded, sizeof padded);
    const unsigned char *bytes = advance(s, sizeof padded);
    if (bytes && s->mode == COMPARING) s->malformed |= memcmp(padded, bytes, sizeof padded) != 0;
    s->malformed |= bytes && bytes[CMLP_NAME_SIZE - 1] != 0;
    if (s->mode == LOADING) *name = s->malformed ? "" : (const char *)bytes;
}

/* stream.c. Arrays may be NULL, unless they are saved or loaded. */
/* This one checks nothing, and returns the bytes that were read, or NULL. */
const unsigned char *cmlp_move_array(stream *s, void *values, size_t count, size_t size);
void cmlp_move_reals(stream *s, void *values, size_t count, size_t size, bounds within);
void cmlp_move_stamps(stream *s, uint32_t *stamps, size_t count, uint32_t largest);
uint32_t cmlp_checksum(const unsigned char *bytes, size_t size);
