/* The program's own key-value store, such as Redis, etcd or PyTorch's. Here each key is a small
 * file:  ./store KEY RANK SIZE */
#include "example.h"

#include <errno.h>
#include <sys/stat.h>

static int put(void *key, plait_unique_id *id)
{
    umask(077);
    FILE *file = fopen(key, "wb");
    if (file == NULL) {
        return errno;
    }
    size_t written = fwrite(id, sizeof *id, 1, file);
    return fclose(file) == 0 && written == 1 ? 0 : EIO;
}

/* A key that is not there yet is no failure. */
static int get(void *key, plait_unique_id *id)
{
    FILE *file = fopen(key, "rb");
    if (file == NULL) {
        return errno == ENOENT ? 0 : errno;
    }
    plait_unique_id found;
    if (fread(&found, sizeof found, 1, file) == 1) {
        *id = found;
    }
    return fclose(file);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("Usage: store KEY RANK SIZE\n", stderr);
        return EXIT_FAILURE;
    }
    plait_comm *comm;
    check(plait_comm_init_store(&comm, put, get, argv[1], number(argv[2]), number(argv[3]), NULL));
    sum_and_destroy(comm);
    return 0;
}
