/* What file.c needs from the operating system. On Windows, paths are UTF-8. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define LONGEST_PATH 4096
#ifdef _WIN32
#define SEPARATORS "/\\:"
#else
#define SEPARATORS "/"
#endif

/* With its last separator. */
static int folder_length(const char *path) {
    size_t length = strlen(path);
    while (length && !strchr(SEPARATORS, path[length - 1])) length--;
    return (int)length;
}

#ifdef _WIN32
#include <io.h>
#include <windows.h>

typedef struct {
    wchar_t text[LONGEST_PATH];
} wide_path;

static const wchar_t *widen(const char *path, wide_path *wide) {
    return MultiByteToWideChar(CP_UTF8, 0, path, -1, wide->text, LONGEST_PATH) ? wide->text : L"";
}
#define WIDE(path) widen(path, &(wide_path){{0}})

static FILE *open_file(const char *path) { return _wfopen(WIDE(path), L"rb"); }

/* Fails if the file exists. MinGW's msvcrt does not know fopen's "x". */
static FILE *create_file(const char *path) {
    int flags = _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY | _O_NOINHERIT;
    int descriptor = _wopen(WIDE(path), flags, _S_IREAD | _S_IWRITE);
    if (descriptor < 0) return NULL;
    FILE *file = _fdopen(descriptor, "wb");
    if (!file) _close(descriptor), _wremove(WIDE(path));
    return file;
}

static void remove_file(const char *path) { _wremove(WIDE(path)); }
static bool sync_file(FILE *file) { return _commit(_fileno(file)) == 0; }
static unsigned long process_id(void) { return GetCurrentProcessId(); }
static void copy_owner_and_permissions(const char *path, FILE *file) { (void)path, (void)file; }
static const char *destination_of(const char *path, char *resolved) { return (void)resolved, path; }

static bool replace_file(const char *from, const char *to) {
    if (MoveFileExW(WIDE(from), WIDE(to), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH))
        return true;
    errno = EACCES;
    return false;
}

static uint64_t known_size(FILE *file) {
    __int64 length = _filelengthi64(_fileno(file));
    return length > 0 ? (uint64_t)length : 0;
}

#else
#include <unistd.h>

#define MOST_LINKS 40 /* in a chain, as on Linux */

static FILE *open_file(const char *path) { return fopen(path, "rbe"); }
static FILE *create_file(const char *path) { return fopen(path, "wbxe"); }
static void remove_file(const char *path) { remove(path); }

/* On macOS, fsync stops at the drive's cache. Not every file system there can go further. */
static bool sync_descriptor(int descriptor) {
#ifdef F_FULLFSYNC
    if (fcntl(descriptor, F_FULLFSYNC) == 0) return true;
#endif
    return fsync(descriptor) == 0;
}

static bool sync_file(FILE *file) { return sync_descriptor(fileno(file)); }

/* A file's name is on the disk only once its folder is. */
static void sync_folder_of(const char *path) {
    char folder[LONGEST_PATH];
    snprintf(folder, sizeof folder, "%.*s.", folder_length(path), path);
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) return;
    sync_descriptor(descriptor);
    close(descriptor);
}

/* Once the name is taken the save has happened, even in a folder that cannot be read or synced. */
static bool replace_file(const char *from, const char *to) {
    if (rename(from, to) != 0) return false;
    sync_folder_of(to);
    return true;
}

#ifdef __wasi__ /* has neither processes nor owners */
static unsigned long process_id(void) { return 0; }
static void copy_owner_and_permissions(const char *path, FILE *file) { (void)path, (void)file; }
#else
static unsigned long process_id(void) { return (unsigned long)getpid(); }

/* Only root may give a file away, but any member of a group may give it to that group. */
static bool give_away(int descriptor, const struct stat *to) {
    return fchown(descriptor, to->st_uid, to->st_gid) == 0 ||
           fchown(descriptor, (uid_t)-1, to->st_gid) == 0;
}

static void copy_owner_and_permissions(const char *path, FILE *file) {
    struct stat old;
    if (stat(path, &old) != 0) return;
    fchmod(fileno(file), old.st_mode & 0777);
    give_away(fileno(file), &old);
}
#endif

/* Where a chain of links ends, whether or not a file is there yet. */
static const char *follow_links(const char *path, char resolved[LONGEST_PATH]) {
    for (int links = 0; links <= MOST_LINKS; links++) {
        char target[LONGEST_PATH];
        ssize_t length = readlink(path, target, sizeof target);
        if (length <= 0) return path;
        int folder = target[0] == '/' ? 0 : folder_length(path);
        if (folder + length >= LONGEST_PATH) return errno = ENAMETOOLONG, NULL;
        memmove(resolved, path, (size_t)folder);
        memcpy(resolved + folder, target, (size_t)length);
        resolved[folder + length] = 0;
        path = resolved;
    }
    return errno = ELOOP, NULL;
}

/* The file that a save should replace or create: never a link, folder, device or pipe. */
static const char *destination_of(const char *path, char resolved[LONGEST_PATH]) {
    struct stat old;
    if (stat(path, &old) != 0) return errno == ENOENT ? follow_links(path, resolved) : NULL;
    if (S_ISREG(old.st_mode)) return follow_links(path, resolved);
    errno = S_ISDIR(old.st_mode) ? EISDIR : EINVAL;
    return NULL;
}

static uint64_t known_size(FILE *file) {
    struct stat status;
    return fstat(fileno(file), &status) == 0 ? (uint64_t)status.st_size : 0;
}
#endif
