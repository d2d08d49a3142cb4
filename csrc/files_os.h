/* What file.c needs from the operating system. On Windows, paths are UTF-8. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#ifdef _WIN32
#include <io.h>
#include <windows.h>

#define LONGEST_PATH 4096
#define SEPARATORS "/\\:"

typedef struct {
    wchar_t text[LONGEST_PATH];
} wide_path;

static const wchar_t *widen(const char *path, wide_path *wide) {
    return MultiByteToWideChar(CP_UTF8, 0, path, -1, wide->text, LONGEST_PATH) ? wide->text : L"";
}
#define WIDE(path) widen(path, &(wide_path){{0}})

static FILE *open_file(const char *path, bool create) {
    return _wfopen(WIDE(path), create ? L"wbx" : L"rb");
}
static void remove_file(const char *path) { _wremove(WIDE(path)); }
static bool sync_file(FILE *file) { return _commit(_fileno(file)) == 0; }
static unsigned long process_id(void) { return GetCurrentProcessId(); }
static void copy_permissions(const char *path, FILE *file) { (void)path, (void)file; }
static const char *destination_of(const char *path, char *resolved) { return (void)resolved, path; }

static bool replace_file(const char *from, const char *to) {
    if (MoveFileExW(WIDE(from), WIDE(to), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH))
        return true;
    errno = EACCES;
    return false;
}

static bool file_size(FILE *file, uint64_t *size) {
    __int64 length = _filelengthi64(_fileno(file));
    *size = (uint64_t)length;
    return length >= 0;
}

#else
#include <limits.h>
#include <unistd.h>

#define LONGEST_PATH PATH_MAX
#define SEPARATORS "/"

static FILE *open_file(const char *path, bool create) {
    return fopen(path, create ? "wbxe" : "rbe");
}
static void remove_file(const char *path) { remove(path); }
static bool sync_file(FILE *file) { return fsync(fileno(file)) == 0; }
static unsigned long process_id(void) { return (unsigned long)getpid(); }
static bool replace_file(const char *from, const char *to) { return rename(from, to) == 0; }

static void copy_permissions(const char *path, FILE *file) {
    struct stat old;
    if (stat(path, &old) == 0) fchmod(fileno(file), old.st_mode & 0777);
}

/* The file that a save should replace: a link's target, and never a folder, device or pipe. */
static const char *destination_of(const char *path, char *resolved) {
    struct stat old;
    if (stat(path, &old) != 0) return path;
    if (S_ISREG(old.st_mode)) return realpath(path, resolved);
    errno = S_ISDIR(old.st_mode) ? EISDIR : EINVAL;
    return NULL;
}

static bool file_size(FILE *file, uint64_t *size) {
    struct stat status;
    if (fstat(fileno(file), &status) != 0) return false;
    *size = (uint64_t)status.st_size;
    return true;
}
#endif
