#include "common/hostname.h"

enum {
    LONGEST_NAME = 253,
    LONGEST_LABEL = 63,
};

const char *const aj_localhost_spellings[] = { "localhost", "127.0.0.1", "::1", NULL };

static gboolean is_number(const char *label)
{
    if (g_str_has_prefix(label, "0x"))
        return label[2 + strspn(label + 2, "0123456789abcdef")] == '\0';
    return label[strspn(label, "0123456789")] == '\0';
}

char *aj_hostname_normalize(const char *text, gsize length)
{
    gsize label_start = 0;

    if (length > 0 && text[length - 1] == '.')
        length--;
    if (length > LONGEST_NAME)
        return NULL;

    for (gsize i = 0; i < length; i++) {
        if (text[i] == '.' && i > label_start)
            label_start = i + 1;
        else if (!g_ascii_isalnum(text[i]) && text[i] != '-' && text[i] != '_')
            return NULL;
        if (i + 1 - label_start > LONGEST_LABEL)
            return NULL;
    }

    g_autofree char *name = g_ascii_strdown(text, length);
    return label_start == length || is_number(name + label_start) ? NULL : g_steal_pointer(&name);
}

gboolean aj_hostname_is_under(const char *name, const char *domain)
{
    gsize name_length = strlen(name);
    gsize domain_length = strlen(domain);

    return name_length > domain_length && name[name_length - domain_length - 1] == '.' &&
           g_str_has_suffix(name, domain);
}

gboolean aj_hostname_is_same(const char *a, const char *b)
{
    return strcmp(a, b) == 0 || (g_strv_contains(aj_localhost_spellings, a) &&
                                 g_strv_contains(aj_localhost_spellings, b));
}
