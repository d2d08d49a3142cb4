/* Moves little-endian fields to or from bytes, or only counts them. One description of the format
 * then serves for measuring, saving and loading, and they cannot disagree. */
#pragma once

#include <math.h>
#include <string.h>

#include "cmlp.h"

typedef struct {
    unsigned char *to;         /* when saving */
    const unsigned char *from; /* when loading */
    uint64_t at, size;         /* `size` bounds loading */
    bool malformed;
} stream;

static void copy_little_endian(unsigned char *to, const unsigned char *from, size_t count,
                               size_t size) {
    const union {
        uint16_t word;
        unsigned char first;
    } probe = {1};
    if (probe.first)
        memcpy(to, from, count * size);
    else
        for (size_t i = 0; i < count * size; i++) to[i] = from[i ^ (size - 1)];
}

/* `count` numbers of `size` bytes. */
static void move(stream *s, void *values, size_t count, size_t size) {
    uint64_t bytes = (uint64_t)count * size;
    if (s->from && s->at + bytes > s->size)
        s->malformed = true;
    else if (s->from)
        copy_little_endian(values, s->from + s->at, count, size);
    else if (s->to)
        copy_little_endian(s->to + s->at, values, count, size);
    s->at += bytes;
}

/* Floating-point numbers, which a model never has other than finite. */
static void move_reals(stream *s, void *values, size_t count, size_t size) {
    move(s, values, count, size);
    if (!s->from) return;
    int flaws = 0;
    if (size == sizeof(float))
        for (size_t i = 0; i < count; i++) flaws |= !isfinite(((float *)values)[i]);
    else
        for (size_t i = 0; i < count; i++) flaws |= !isfinite(((double *)values)[i]);
    s->malformed |= flaws;
}

static void move_double(stream *s, double *value) { move_reals(s, value, 1, sizeof *value); }

static uint64_t move_word(stream *s, uint64_t value, uint64_t largest) {
    move(s, &value, 1, sizeof value);
    s->malformed |= value > largest;
    return value > largest ? 0 : value;
}

/* An integer field of any type, as 8 bytes. Saving does not write to it: others may be reading. */
#define MOVE_INTEGER(s, type, field, largest)                     \
    do {                                                          \
        uint64_t word = move_word(s, (uint64_t)(field), largest); \
        if ((s)->from) (field) = (type)word;                      \
    } while (0)

/* A name, padded with NULs. A loaded one points into the bytes. */
static void move_name(stream *s, const char **name) {
    char padded[CMLP_NAME_SIZE] = {0};
    if (s->to) memcpy(padded, *name, strlen(*name));
    move(s, padded, sizeof padded, 1);
    s->malformed |= padded[CMLP_NAME_SIZE - 1] != 0;
    if (s->from) *name = s->malformed ? "" : (const char *)s->from + s->at - sizeof padded;
}

/* The CRC-32 of zlib and PNG, eight bytes at a time. Its tables are built for each call, as the
 * library keeps no global state. */
static uint32_t checksum(const unsigned char *bytes, size_t size) {
    uint32_t table[8][256], crc = UINT32_MAX;
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t value = byte;
        for (int bit = 0; bit < 8; bit++) value = value >> 1 ^ (value & 1) * 0xEDB88320u;
        table[0][byte] = value;
    }
    for (int k = 1; k < 8; k++)
        for (int byte = 0; byte < 256; byte++)
            table[k][byte] = table[k - 1][byte] >> 8 ^ table[0][table[k - 1][byte] & 255];
    for (; size >= 8; size -= 8, bytes += 8) {
        uint64_t word;
        copy_little_endian((unsigned char *)&word, bytes, 1, sizeof word);
        word ^= crc;
        crc = 0;
        for (int k = 0; k < 8; k++) crc ^= table[7 - k][word >> 8 * k & 255];
    }
    while (size--) crc = crc >> 8 ^ table[0][(crc ^ *bytes++) & 255];
    return ~crc;
}
