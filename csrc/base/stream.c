/* Arrays in a stream, and the checksum. */
#include "stream.h"

const unsigned char *cmlp_move_array(stream *s, void *values, size_t count, size_t size) {
    if (s->mode == SAVING) copy_little_endian(s->to + s->at, values, count, size);
    const unsigned char *bytes = advance(s, (uint64_t)count * size);
    if (bytes && s->mode == LOADING) copy_little_endian(values, bytes, count, size);
    return bytes;
}

void cmlp_move_reals(stream *s, void *values, size_t count, size_t size, bounds within) {
    const unsigned char *bytes = cmlp_move_array(s, values, count, size);
    const float low = (float)greater(within.low, -FLT_MAX),
                high = (float)lesser(within.high, FLT_MAX);
    int flaws = 0;
    for (size_t i = 0; bytes && size == sizeof(float) && i < count; i++) {
        float value;
        copy_little_endian(&value, bytes + i * sizeof value, 1, sizeof value);
        flaws |= !((value >= low) & (value <= high));
    }
    for (size_t i = 0; bytes && size == sizeof(double) && i < count; i++) {
        double value;
        copy_little_endian(&value, bytes + i * sizeof value, 1, sizeof value);
        flaws |= !((value >= within.low) & (value <= within.high));
    }
    s->malformed |= flaws;
}

void cmlp_move_stamps(stream *s, uint32_t *stamps, size_t count, uint32_t largest) {
    const unsigned char *bytes = cmlp_move_array(s, stamps, count, sizeof *stamps);
    for (size_t i = 0; bytes && i < count; i++) {
        uint32_t stamp;
        copy_little_endian(&stamp, bytes + i * sizeof stamp, 1, sizeof stamp);
        s->malformed |= stamp > largest;
    }
}

/* A table for each byte of a word, where the stack has room for them. */
#define TABLES (SIZE_MAX > UINT32_MAX ? 8 : 1)

/* The CRC-32 of zlib and PNG. Its tables are built for each call, as the library keeps no global
 * state. */
uint32_t cmlp_checksum(const unsigned char *bytes, size_t size) {
    uint32_t table[TABLES][256], crc = UINT32_MAX;
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t value = byte;
        for (int bit = 0; bit < 8; bit++) value = value >> 1 ^ (value & 1) * 0xEDB88320u;
        table[0][byte] = value;
    }
    for (int k = 1; k < TABLES; k++)
        for (int byte = 0; byte < 256; byte++)
            table[k][byte] = table[k - 1][byte] >> 8 ^ table[0][table[k - 1][byte] & 255];
    for (; TABLES == 8 && size >= 8; size -= 8, bytes += 8) {
        uint64_t word;
        copy_little_endian(&word, bytes, 1, sizeof word);
        word ^= crc;
        crc = 0;
        for (int k = 0; k < TABLES; k++) crc ^= table[TABLES - 1 - k][word >> 8 * k & 255];
    }
    while (size--) crc = crc >> 8 ^ table[0][(crc ^ *bytes++) & 255];
    return ~crc;
}
