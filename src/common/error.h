/* One error domain. A message is one line, "cause; cure", and is reported once, at the top. */
#pragma once

#include <errno.h>
#include <glib.h>

enum {
    AJ_EXIT_TIME_LIMIT = 124,
    AJ_EXIT_FAILED = 125,
    AJ_EXIT_CANNOT_RUN = 126,
    AJ_EXIT_NOT_FOUND = 127,
};

/* The code of an error is the errno behind it, or 0. */
#define AJ_ERROR (aj_error_quark())
GQuark aj_error_quark(void);

void aj_error_set(GError **error, int errnum, const char *format, ...) G_GNUC_PRINTF(3, 4);
void aj_error_add_cure(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* For a message from a helper or init: if it names no cure, adds "see agentjail doctor". */
void aj_error_refer_to_doctor(GError **error);

static inline gboolean aj_false(void)
{
    return FALSE;
}

/* For a grant that this jail cannot take while it runs, but a new one could. Gives FALSE. */
enum {
    AJ_ERROR_NOT_LIVE = -1,
};
gboolean aj_fail_not_live(GError **error, const char *why);

/* Both give FALSE, for `return aj_fail(…)`. The second appends the text of errno. */
#define aj_fail(error, ...) (aj_error_set(error, 0, __VA_ARGS__), aj_false())
#define aj_fail_errno(error, ...)                                                                  \
    ({                                                                                             \
        int aj_errnum = errno;                                                                     \
        aj_error_set(error, aj_errnum, __VA_ARGS__);                                               \
        aj_false();                                                                                \
    })
