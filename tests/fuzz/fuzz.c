#include "fuzz.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/fd.h"

int LLVMFuzzerTestOneInput(const guint8 *data, gsize length)
{
    fuzz((AjBytes){ data, length, FALSE });
    return 0;
}

void fail_at(const char *place, const char *condition)
{
    g_printerr("%s: does not hold: %s\n", place, condition);
    abort();
}

AjBytes take_part(AjBytes *input)
{
    const guint8 *end = memchr(input->data, '\f', input->length);
    AjBytes part = aj_bytes_take(input, end == NULL ? input->length : (gsize)(end - input->data));

    aj_bytes_take(input, end != NULL);
    return part;
}

char *take_text(AjBytes *input)
{
    AjBytes part = take_part(input);

    return g_strndup((const char *)part.data, strnlen((const char *)part.data, part.length));
}

GString *string_of(AjBytes bytes)
{
    return g_string_new_len((const char *)bytes.data, (gssize)bytes.length);
}

gboolean lies_within(AjBytes part, AjBytes whole)
{
    return !part.failed && part.data >= whole.data &&
           part.data + part.length <= whole.data + whole.length;
}

int file_of(AjBytes content)
{
    int fd = memfd_create("input", MFD_CLOEXEC);

    require(aj_fd_write_all(fd, content.data, content.length) && lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}
