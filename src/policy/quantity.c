#include "policy/quantity.h"

#include <unistd.h>

#include "common/error.h"

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static const struct {
    const char *const *names;
    double milliseconds;
} time_units[] = {
    { WORDS("ms"), 1 },
    { WORDS("s", "sec", "secs", "second", "seconds"), 1e3 },
    { WORDS("m", "min", "mins", "minute", "minutes"), 60e3 },
    { WORDS("h", "hr", "hrs", "hour", "hours"), 3600e3 },
    { WORDS("d", "day", "days"), 86400e3 },
};

/* Reads digits with at most one decimal point, and skips the blanks after them. */
static gboolean take_number(const char **cursor, double *number)
{
    g_autofree char *digits = g_strndup(*cursor, strspn(*cursor, "0123456789."));
    char *end;

    *number = g_ascii_strtod(digits, &end);
    *cursor += strlen(digits);
    *cursor += strspn(*cursor, " \t");
    return end != digits && *end == '\0';
}

/* Adds one "NUMBER UNIT" to *total. A number alone, as the whole text, is seconds. */
static gboolean take_duration_part(const char **cursor, gboolean first, double *total)
{
    double amount;

    if (!take_number(cursor, &amount))
        return FALSE;

    g_autofree char *unit = g_strndup(*cursor, strspn(*cursor, G_CSET_a_2_z));
    *cursor += strlen(unit);
    *cursor += strspn(*cursor, " \t");

    const char *name = first && *unit == '\0' && **cursor == '\0' ? "s" : unit;
    for (gsize i = 0; i < G_N_ELEMENTS(time_units); i++) {
        if (g_strv_contains(time_units[i].names, name)) {
            *total += amount * time_units[i].milliseconds;
            return TRUE;
        }
    }
    return FALSE;
}

gboolean aj_duration_parse(const char *text, gint64 *milliseconds, GError **error)
{
    const double year = 365 * 86400e3;
    g_autofree char *lower = g_ascii_strdown(text, -1);
    const char *cursor = lower;
    double total = 0;

    do {
        if (!take_duration_part(&cursor, cursor == lower, &total))
            return aj_fail(error, "'%s' is not a time; write it as in 90s, 10m or 1.5h", text);
    } while (*cursor != '\0');

    if (total < 1 || total > year)
        return aj_fail(error, "'%s' is out of range; give a time from 1ms to 365d, or none", text);
    *milliseconds = (gint64)total;
    return TRUE;
}

static gboolean find_size_unit(const char *unit, double *bytes)
{
    static const char letters[] = "kmgt";
    const char *letter = *unit == '\0' ? NULL : strchr(letters, *unit);

    if (strcmp(unit, "%") == 0)
        *bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE) / 100;
    else if (letter != NULL && g_strv_contains(WORDS("", "b", "i", "ib"), unit + 1))
        *bytes = (double)(G_GINT64_CONSTANT(1024) << 10 * (letter - letters));
    else if (g_strv_contains(WORDS("", "b"), unit))
        *bytes = 1;
    else
        return FALSE;
    return TRUE;
}

gboolean aj_size_parse(const char *text, gint64 *bytes, GError **error)
{
    const double least = 1 << 20;
    g_autofree char *lower = g_ascii_strdown(text, -1);
    const char *unit = lower;
    double amount;
    double unit_bytes;

    if (!take_number(&unit, &amount) || !find_size_unit(unit, &unit_bytes))
        return aj_fail(error, "'%s' is not a size; write it as in 512M, 8G or 75%%", text);
    if (amount * unit_bytes < least || amount * unit_bytes > least * (1 << 30) ||
        (*unit == '%' && amount > 100))
        return aj_fail(error,
                       "'%s' is out of range; give a size from 1M to 1024T, up to 100%%, or none",
                       text);

    *bytes = (gint64)(amount * unit_bytes);
    return TRUE;
}

gboolean aj_cpus_parse(const char *text, gint64 *thousandths, GError **error)
{
    const char *rest = text;
    double cpus;

    if (!take_number(&rest, &cpus) || *rest != '\0' || cpus < 0.01 || cpus > 8192)
        return aj_fail(error, "'%s' is not a number of CPUs; give one from 0.01 to 8192, or none",
                       text);

    *thousandths = (gint64)(cpus * 1000 + 0.25);
    return TRUE;
}

gboolean aj_tasks_parse(const char *text, gint64 *count, GError **error)
{
    return g_ascii_string_to_signed(text, 10, 1, 4000000, count, NULL) ||
           aj_fail(error, "'%s' is not a number of tasks; give one from 1 to 4000000, or none",
                   text);
}
