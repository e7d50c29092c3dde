#include "record/folder.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/lines.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_BYTES 96
#define VERDICT_NAME "verdict.json"
#define EXCLUDE_NAME "exclude.txt"
#define LOCK_NAME ".lock"
#define LOCK_PATIENCE_NS (500 * PLAIT_MS)
#define SEPARATORS ", \t\r\n"
#define LONGEST_LIST_BYTES PLAIT_MIB

typedef struct open_folder {
    const char *path;
    int fd;
} open_folder;

/* Other ranks are making the same folders, so only the final open() counts. */
static plait_status enter(const char *path, open_folder *folder)
{
    char prefix[PATH_MAX];
    int cause = 0;
    for (size_t end = 0; path[end] != '\0' && end < sizeof prefix - 1;) {
        end += 1 + strcspn(path + end + 1, "/");
        snprintf(prefix, sizeof prefix, "%.*s", (int)end, path);
        if (mkdir(prefix, 0777) < 0 && errno != EEXIST && errno != ENOENT) {
            cause = errno;
        }
    }
    folder->path = path;
    folder->fd = plait_avoid_standard_streams(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (folder->fd < 0) {
        errno = errno == ENOENT && cause != 0 ? cause : errno;
        return plait_fail_errno("cannot make the folder %s (PLAIT_LOG_DIR)", path);
    }
    return PLAIT_OK;
}

static int open_in(const open_folder *folder, const char *name, int flags)
{
    int fd = openat(folder->fd, name, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0666);
    return plait_avoid_standard_streams(fd);
}

/* A file server may report a full disk only when the file is closed. */
static bool write_and_close(int fd, const char *text)
{
    size_t left = strlen(text);
    while (left > 0) {
        ssize_t written = write(fd, text, left);
        if (written < 0) {
            int cause = errno;
            close(fd);
            errno = cause;
            return false;
        }
        text += written;
        left -= (size_t)written;
    }
    return close(fd) == 0;
}

/* `text` is null if there was no memory for it. */
static plait_status put(const open_folder *folder, const char *name, const char *text)
{
    if (text == NULL) {
        return plait_fail_memory(name);
    }
    char draft[NAME_BYTES];
    snprintf(draft, sizeof draft, ".draft-%016" PRIx64, plait_random_id());
    int fd = open_in(folder, draft, O_WRONLY | O_CREAT | O_EXCL);
    if (fd >= 0 && write_and_close(fd, text) &&
        renameat(folder->fd, draft, folder->fd, name) == 0) {
        return PLAIT_OK;
    }
    plait_status status =
        plait_fail_errno("cannot write %s in %s (PLAIT_LOG_DIR)", name, folder->path);
    unlinkat(folder->fd, draft, 0);
    return status;
}

/* A process's id is random, so no attempt takes the names of another. */
static void name_record(char name[NAME_BYTES], uint64_t process_id, uint64_t serial)
{
    snprintf(name, NAME_BYTES, "record-%016" PRIx64 "-%" PRIu64 ".jsonl", process_id, serial);
}

plait_status plait_folder_write_record(const char *folder, const plait_portrait *portrait,
                                       const char *reason, uint64_t serial)
{
    open_folder opened;
    PLAIT_TRY(enter(folder, &opened));
    char name[NAME_BYTES];
    name_record(name, portrait->who.process_id, serial);
    char *text = plait_portrait_format(portrait, reason, NULL);
    plait_status status = put(&opened, name, text);
    free(text);
    if (status == PLAIT_OK && serial > PLAIT_KEPT_SAVES + 1) {
        name_record(name, portrait->who.process_id, serial - PLAIT_KEPT_SAVES);
        unlinkat(opened.fd, name, 0);
    }
    close(opened.fd);
    return status;
}

/* Two sides of a partition may add to the list at once. The holder may be frozen, and some file
 * systems have no locks, so the writer goes on without one if it must. */
static int lock(const open_folder *folder)
{
    int fd = open_in(folder, LOCK_NAME, O_RDWR | O_CREAT);
    uint64_t deadline_ns = plait_now_ns() + LOCK_PATIENCE_NS;
    while (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK &&
           plait_now_ns() < deadline_ns) {
        plait_sleep_ns(PLAIT_MS);
    }
    return fd;
}

/* A child that was forked meanwhile has the descriptor too, so closing would not be enough. */
static void unlock(int fd)
{
    if (fd >= 0) {
        flock(fd, LOCK_UN);
        close(fd);
    }
}

static bool is_listed(const char *list, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = strstr(list, name); at != NULL; at = strstr(at + 1, name)) {
        bool starts_word = at == list || strchr(SEPARATORS, at[-1]) != NULL;
        if (starts_word && strcspn(at, SEPARATORS) == length) {
            return true;
        }
    }
    return false;
}

/* It may lack the mark, but then has zero bytes. */
static bool is_utf_16(const char *list, size_t length)
{
    return plait_span_is_utf_16((plait_span){list, length}) || strlen(list) < length;
}

/* A list that cannot be read is an error, since writing a new one would lose its hosts. */
static plait_status read_list(const open_folder *folder, char *list)
{
    int fd = open_in(folder, EXCLUDE_NAME, O_RDONLY);
    if (fd < 0 && errno == ENOENT) {
        return PLAIT_OK;
    }
    ssize_t length = fd >= 0 ? read(fd, list, LONGEST_LIST_BYTES) : -1;
    if (length == (ssize_t)LONGEST_LIST_BYTES) {
        errno = EFBIG;
        length = -1;
    } else if (length > 0 && is_utf_16(list, (size_t)length)) {
        errno = EILSEQ;
        length = -1;
    }
    plait_status status =
        length >= 0 ? PLAIT_OK
                    : plait_fail_errno("cannot read %s in %s", EXCLUDE_NAME, folder->path);
    while (length > 0 && strchr(SEPARATORS, list[length - 1]) != NULL) {
        list[--length] = '\0';
    }
    if (fd >= 0) {
        close(fd);
    }
    return status;
}

/* What is there stays as it is: somebody may have added to it, in the scheduler's own syntax. */
static plait_status extend_list(const open_folder *folder, const plait_hosts *excluded)
{
    char *list = calloc(LONGEST_LIST_BYTES + (excluded->count + 1) * PLAIT_HOST_TEXT_BYTES, 1);
    if (list == NULL) {
        return plait_fail_memory(EXCLUDE_NAME);
    }
    plait_status status = read_list(folder, list);
    char *end = list + strlen(list);
    const char *names = plait_span_unmarked((plait_span){list, strlen(list)}).start;
    for (size_t i = 0; i < excluded->count; i++) {
        if (!is_listed(names, excluded->names[i].text)) {
            end = stpcpy(stpcpy(end, end > names ? "," : ""), excluded->names[i].text);
        }
    }
    if (status == PLAIT_OK) {
        status = put(folder, EXCLUDE_NAME, list);
    }
    free(list);
    return status;
}

plait_status plait_folder_write_verdict(const char *folder, const plait_finding *finding,
                                        const plait_hosts *excluded, uint64_t wall_ns,
                                        uint64_t writer)
{
    open_folder opened;
    PLAIT_TRY(enter(folder, &opened));
    char copy_name[NAME_BYTES];
    snprintf(copy_name, sizeof copy_name, "verdict-%016" PRIx64 ".json", writer);
    char *text = plait_verdict_file_format(finding, excluded, wall_ns);
    int lock_fd = lock(&opened);
    /* Whoever watches for the verdict then finds the list as well. */
    plait_status listed = extend_list(&opened, excluded);
    plait_status status = put(&opened, copy_name, text);
    if (status == PLAIT_OK) {
        status = put(&opened, VERDICT_NAME, text);
    }
    unlock(lock_fd);
    free(text);
    close(opened.fd);
    return status != PLAIT_OK ? status : listed;
}
