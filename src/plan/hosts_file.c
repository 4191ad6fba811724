#include "plan/hosts_file.h"

#include <sys/utsname.h>

#include "common/hostname.h"
#include "host/loopback.h"
#include "policy/network.h"

enum {
    /* A list of blocked sites has megabytes, and would slow the start. The stub knows the rest. */
    MAX_COPIED_LINES = 500,
};

static char *read_file(void)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *text = NULL;

    if (!g_file_get_contents("/etc/hosts", &text, NULL, NULL))
        return g_strdup("");
    if (g_str_has_prefix(text, byte_order_mark))
        memset(text, ' ', strlen(byte_order_mark));
    return text;
}

/* Returns the valid names of the line that starts at `start`, as they are spelled there. */
static GStrv parse_line(const char *start, AjAddress *address)
{
    g_autofree char *line = g_strndup(start, strcspn(start, "#\n"));
    g_auto(GStrv) words = g_strsplit_set(g_strstrip(line), " \t\r", -1);
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();

    if (words[0] == NULL || !aj_address_parse(words[0], address))
        return g_strv_builder_end(names);
    for (char **word = words + 1; *word != NULL; word++) {
        g_autofree char *name = aj_hostname_normalize(*word, strlen(*word));

        if (name != NULL)
            g_strv_builder_add(names, *word);
    }
    return g_strv_builder_end(names);
}

/* Parsing each line that holds "com" would let a jail keep the supervisor busy with a long file. */
static const char *find_word(const char *text, const char *word)
{
    for (const char *at = text; *word != '\0' && (at = strcasestr(at, word)) != NULL; at++)
        if (at > text && g_ascii_isspace(at[-1]) && strchr(" \t\r\n#", at[strlen(word)]) != NULL)
            return at;
    return NULL;
}

gboolean aj_hosts_text_find(const char *text, const char *name, gboolean prefers_v6,
                            AjAddress *address)
{
    gboolean is_found = FALSE;

    for (const char *at = text; (at = find_word(at, name)) != NULL; at += strcspn(at, "\n")) {
        const char *newline = memrchr(text, '\n', at - text);
        AjAddress given;
        g_auto(GStrv) names = parse_line(newline == NULL ? text : newline + 1, &given);

        for (char **each = names; *each != NULL; each++) {
            gboolean is_preferred = aj_address_is_v4(&given) != prefers_v6;

            if (g_ascii_strcasecmp(*each, name) != 0 || (is_found && !is_preferred))
                continue;
            *address = given;
            if (is_preferred)
                return TRUE;
            is_found = TRUE;
        }
    }
    return is_found;
}

gboolean aj_hosts_file_find(const char *name, gboolean prefers_v6, AjAddress *address)
{
    g_autofree char *text = read_file();

    return aj_hosts_text_find(text, name, prefers_v6, address);
}

/* A rule that denies the name, or lets it lead to the host's loopback, needs to see that name. */
static gboolean is_ruled_by_name(const AjPolicy *policy, const char *name,
                                 const AjEndpoint *endpoint)
{
    AjDecision by_name = aj_network_judge_name(policy, name, endpoint->port);
    gboolean is_named = by_name.rule != NULL && aj_destination_is_named(&by_name.rule->destination);

    if (by_name.verdict == AJ_VERDICT_DENY)
        return is_named;

    AjDecision by_address = aj_network_judge_address(policy, endpoint, TRUE, by_name.rule);
    return by_address.verdict == AJ_VERDICT_ALLOW &&
           (is_named || by_address.rule->destination.kind != AJ_HOST_LOCALHOST);
}

gboolean aj_hosts_file_applies(const AjPolicy *policy, const char *name, const AjAddress *address)
{
    if (!aj_loopback_holds(address))
        return FALSE;
    if (aj_policy_number(policy, AJ_SETTING_NETWORK) != AJ_NETWORK_ALLOWLIST)
        return TRUE;

    g_autoptr(GArray) ports = aj_network_ports_of_name(policy, name);
    for (guint i = 0; i < ports->len; i++)
        if (is_ruled_by_name(policy, name,
                             &(AjEndpoint){ *address, g_array_index(ports, guint16, i) }))
            return FALSE;
    return TRUE;
}

static void copy_line(GString *copy, const char *line, const AjPolicy *policy)
{
    AjAddress address;
    g_auto(GStrv) names = parse_line(line, &address);
    g_autoptr(GString) kept = g_string_new(NULL);

    for (char **each = names; *each != NULL; each++) {
        g_autofree char *name = aj_hostname_normalize(*each, strlen(*each));

        if (aj_hosts_file_applies(policy, name, &address))
            g_string_append_printf(kept, " %s", *each);
    }
    if (kept->len > 0) {
        g_autofree char *text = aj_address_format(&address);

        g_string_append_printf(copy, "%s%s\n", text, kept->str);
    }
}

/* Outside, a name service that the jail cannot reach may supply the name. */
static void ensure_name(GString *copy, const char *name)
{
    AjAddress unused;

    if (!aj_hosts_text_find(copy->str, name, FALSE, &unused))
        g_string_append_printf(copy, "127.0.0.1 %s\n::1 %s\n", name, name);
}

char *aj_hosts_file_for_jail(const AjPolicy *policy)
{
    g_autofree char *text = read_file();
    GString *copy = g_string_new(NULL);
    const char *line = text;
    struct utsname system;

    for (guint count = 0; line != NULL && count < MAX_COPIED_LINES; count++) {
        const char *end = strchr(line, '\n');

        copy_line(copy, line, policy);
        line = end == NULL ? NULL : end + 1;
    }
    ensure_name(copy, "localhost");
    if (uname(&system) == 0)
        ensure_name(copy, system.nodename);
    return g_string_free(copy, FALSE);
}
