/* Gives a target each file in a directory, where it is built without libFuzzer. */
#include "fuzz.h"

static void replay(const char *path)
{
    g_autofree char *content = NULL;
    gsize length;

    g_printerr("%s\n", path);
    require(g_file_get_contents(path, &content, &length, NULL));

    /* Without the NUL that GLib adds, which would hide a read past the end. */
    g_autofree guint8 *exact = g_memdup2(content, MAX(length, 1));
    LLVMFuzzerTestOneInput(exact, length);
}

int main(int argc, char **argv)
{
    g_autoptr(GDir) corpus = argc == 2 ? g_dir_open(argv[1], 0, NULL) : NULL;
    guint count = 0;

    require(corpus != NULL);
    for (const char *name; (name = g_dir_read_name(corpus)) != NULL; count++) {
        g_autofree char *path = g_build_filename(argv[1], name, NULL);

        replay(path);
    }
    require(count > 0);
    return 0;
}
