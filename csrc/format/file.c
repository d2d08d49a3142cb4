/* Models in files. A save goes to a new file beside the old, reaches the disk, and only then takes
 * the old one's name, so a crash or a full disk leaves the old model whole. */
#define _DEFAULT_SOURCE /* for POSIX */
#include "../engine/network.h"

#ifndef CMLP_NO_FILES
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "../platform/files_os.h"

#define SUFFIX_BYTES 48
#define PEEK_BYTES 16

/* An arena would never get a file's content back, so that goes where stdio's own buffers do. */
static const cmlp_host *host_for_content(const cmlp_host *host) {
    static const cmlp_host heap = {0};
    return host->release || !HAS_MALLOC ? host : &heap;
}

/* Keeps errno as the failure left it. */
static cmlp_status release_and_return(const cmlp_host *host, void *memory, cmlp_status status) {
    int cause = errno;
    cmlp_release(host, memory);
    errno = cause;
    return status;
}

/* Creates a file that no other thread or process has, and writes its path to `temporary`. */
static FILE *create_beside(const char *path, char *temporary, size_t size) {
    for (unsigned attempt = 0;; attempt++) {
        snprintf(temporary, size, "%.*s.cmlp-%lu-%u.tmp", folder_length(path), path, process_id(),
                 attempt);
        FILE *file = create_file(temporary);
        if (file || errno != EEXIST) return file;
    }
}

static bool write_atomically(const char *path, char *temporary, size_t path_size, const void *bytes,
                             size_t size) {
    FILE *file = create_beside(path, temporary, path_size);
    if (!file) return false;
    copy_owner_and_permissions(path, file);
    bool written = fwrite(bytes, 1, size, file) == size && fflush(file) == 0 && sync_file(file);
    if (fclose(file) == 0 && written && replace_file(temporary, path)) return true;
    int cause = errno;
    remove_file(temporary);
    errno = cause;
    return false;
}

cmlp_status cmlp_save(const cmlp_network *net, const char *path) {
    if (!net || !path) return CMLP_BAD_ARGUMENT;
    char resolved[LONGEST_PATH];
    if (!(path = destination_of(path, resolved))) return CMLP_IO_ERROR;
    size_t size = cmlp_saved_size(net), path_size = strlen(path) + SUFFIX_BYTES;
    const cmlp_host *host = host_for_content(&net->config.host);
    char *bytes = cmlp_allocate(host, (uint64_t)size + path_size);
    if (!bytes) return CMLP_OUT_OF_MEMORY;
    cmlp_save_bytes(net, bytes, size, NULL);
    bool saved = write_atomically(path, bytes + size, path_size, bytes, size);
    return release_and_return(host, bytes, saved ? CMLP_OK : CMLP_IO_ERROR);
}

/* Returns the `count` bytes at `start` and the rest of the file, and updates `count`. The room
 * doubles whenever it runs out, as a pipe does not know its size. */
static void *read_rest(FILE *file, const cmlp_host *host, const void *start, size_t *count) {
    char *bytes = NULL;
    for (uint64_t room = known_size(file) + 2 * PEEK_BYTES;; room *= 2) {
        char *roomier = cmlp_allocate(host, room);
        if (roomier) memcpy(roomier, bytes ? bytes : start, *count);
        cmlp_release(host, bytes);
        if (!(bytes = roomier)) return NULL;
        *count += fread(bytes + *count, 1, (size_t)room - *count, file);
        if (*count < room) return bytes;
    }
}

static cmlp_status load_file(FILE *file, const cmlp_host *host, cmlp_network **network,
                             char *missing) {
    /* The first bytes tell whether this is a model at all, before a large file is read in. */
    unsigned char start[PEEK_BYTES];
    size_t count = fread(start, 1, sizeof start, file);
    if (ferror(file)) return CMLP_IO_ERROR;
    cmlp_status status = cmlp_load_bytes(start, count, host, network, missing);
    if (status != CMLP_TRUNCATED) return status;

    void *bytes = read_rest(file, host_for_content(host), start, &count);
    if (!bytes) return CMLP_OUT_OF_MEMORY;
    status = ferror(file) ? CMLP_IO_ERROR : cmlp_load_bytes(bytes, count, host, network, missing);
    return release_and_return(host_for_content(host), bytes, status);
}

cmlp_status cmlp_load(const char *path, const cmlp_host *host, cmlp_network **network,
                      char missing[CMLP_NAME_SIZE]) {
    if (!path || !network) return CMLP_BAD_ARGUMENT;
    *network = NULL;
    FILE *file = open_file(path);
    if (!file) return CMLP_IO_ERROR;
    cmlp_status status = load_file(file, host ? host : &(cmlp_host){0}, network, missing);
    int cause = errno;
    fclose(file);
    errno = cause;
    return status;
}
#endif
