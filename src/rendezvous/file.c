/* An id in a file, as one line of hex. */
#include "base/error.h"
#include "base/system.h"
#include "rendezvous/id.h"
#include "rendezvous/post.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINE_BYTES (PLAIT_ID_HEX_DIGITS + 1)

/* A mistyped path must not cost anyone a file. An empty one is as mktemp leaves it. */
static plait_status check_replaceable(const plait_post *post)
{
    struct stat found;
    plait_unique_id id = {0};
    if (stat(post->name, &found) != 0 || (S_ISREG(found.st_mode) && found.st_size == 0)) {
        return PLAIT_OK;
    }
    PLAIT_TRY(post->get(post, &id));
    if (memcmp(&id, &(plait_unique_id){0}, sizeof id) == 0) {
        return plait_fail(PLAIT_ERR_ARGUMENT,
                          "%.500s exists and holds no id, so it is left alone: name another file",
                          post->name);
    }
    return PLAIT_OK;
}

static bool write_new(const char *path, const plait_unique_id *id)
{
    char line[LINE_BYTES];
    plait_id_to_hex(id, line);
    line[PLAIT_ID_HEX_DIGITS] = '\n';
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0) {
        return false;
    }
    errno = ENOSPC;
    bool is_written = write(fd, line, sizeof line) == (ssize_t)sizeof line;
    return close(fd) == 0 && is_written;
}

/* Readers see the old id or the new, and never a part of one. */
static plait_status put(const plait_post *post, const plait_unique_id *id)
{
    char draft[PATH_MAX + 32];
    PLAIT_TRY(check_replaceable(post));
    snprintf(draft, sizeof draft, "%.*s.%016" PRIx64, PATH_MAX, post->name, plait_random_id());
    if (write_new(draft, id) && rename(draft, post->name) == 0) {
        return PLAIT_OK;
    }
    plait_status status = plait_fail_errno("cannot write the id to %.500s", post->name);
    unlink(draft);
    return status;
}

/* An NFS client remembers that a name was absent, until it opens the folder again. */
static void refresh_folder(const char *path)
{
    char folder[PATH_MAX];
    const char *slash = strrchr(path, '/');
    snprintf(folder, sizeof folder, "%.*s.", slash != NULL ? (int)(slash - path) + 1 : 0, path);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        close(fd);
    }
}

static plait_status get(const plait_post *post, plait_unique_id *id)
{
    refresh_folder(post->name);
    int fd = open(post->name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char line[LINE_BYTES + 1];
    ssize_t got = fd >= 0 ? read(fd, line, sizeof line) : -1;
    plait_status status = got >= 0 || errno == ENOENT || errno == ESTALE
                              ? PLAIT_OK
                              : plait_fail_errno("cannot read the id from %.500s", post->name);
    if (fd >= 0) {
        close(fd);
    }
    if (got == LINE_BYTES) {
        line[PLAIT_ID_HEX_DIGITS] = '\0';
        plait_id_from_hex(line, id);
    }
    return status;
}

static void clear(const plait_post *post)
{
    unlink(post->name);
}

plait_post plait_post_in_file(const char *path)
{
    return (plait_post){.name = path, .put = put, .get = get, .clear = clear};
}
