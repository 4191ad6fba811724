#include "run/conversation_files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "protocol/parse_client.h"
#include "secrets/redact.h"

enum {
    MAX_BYTES = 1 << 30,
    PIECE_BYTES = 128 << 10, /* the redactor's limits hold for each piece */
    SHORT_HEAD_BYTES = 16 << 10,
    LONG_HEAD_BYTES = 32 << 20, /* the first prompt may have images */
    SHORT_ID_LENGTH = 8,        /* each agent's file names hold at least this much of the id */
};

/* The items of `conversation-members`. The last is NAME=VALUE. */
enum {
    MEMBER_ID,
    MEMBER_DIRECTORY,
    MEMBER_UNATTENDED,
};

void aj_conversation_free(AjConversation *conversation)
{
    if (conversation == NULL)
        return;
    g_free(conversation->name);
    g_free(conversation->id);
    g_free(conversation);
}

static void list_matches(int directory, const char *prefix, char **parts, GPtrArray *found)
{
    g_autoptr(GPtrArray) names = aj_tree_list(directory);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        const char *name = names->pdata[i];
        struct stat status;

        if (fnmatch(*parts, name, 0) != 0)
            continue;

        g_autofree char *path = g_build_filename(prefix, name, NULL);
        aj_autofd int fd = aj_tree_open(directory, name, O_PATH);

        if (fd < 0 || fstat(fd, &status) < 0)
            continue;
        if (parts[1] != NULL && S_ISDIR(status.st_mode))
            list_matches(fd, path, parts + 1, found);
        if (parts[1] == NULL && S_ISREG(status.st_mode)) {
            AjConversation match = { g_steal_pointer(&path), aj_nanoseconds(&status.st_mtim),
                                     NULL };

            g_ptr_array_add(found, g_memdup2(&match, sizeof match));
        }
    }
}

static int compare_newest_first(gconstpointer a, gconstpointer b)
{
    gint64 first = (*(AjConversation *const *)a)->changed;
    gint64 second = (*(AjConversation *const *)b)->changed;

    return (first < second) - (first > second);
}

/* Returns a value for each member, or NULL. */
static GStrv read_members(int directory, const char *name, char **members, gint64 *budget)
{
    aj_autofd int fd = aj_tree_open_file(directory, name);

    for (gsize size = SHORT_HEAD_BYTES; fd >= 0; size = LONG_HEAD_BYTES) {
        g_autofree char *head = g_malloc(size);
        gssize length = pread(fd, head, size, 0);
        g_auto(GStrv) values = length < 0 ? NULL
                                          : aj_parse(AJ_PARSE_CONVERSATION, head, length,
                                                     (const char *const *)members);

        *budget -= MAX(length, SHORT_HEAD_BYTES);
        if (values == NULL || g_strv_length(values) != g_strv_length(members))
            break;
        if (!g_strv_contains((const char *const *)values, "") || length != SHORT_HEAD_BYTES)
            return g_steal_pointer(&values);
        if (size == LONG_HEAD_BYTES)
            break;
    }
    return NULL;
}

/* The latest conversation is the working directory's. One that is named may be a subdirectory's. */
static gboolean is_wanted(const AjContext *context, char **values, const char *unattended,
                          const AjResumeOptions *resume)
{
    const char *directory = values[MEMBER_DIRECTORY];

    if (!aj_text_matches("\\w[-\\w]{0,99}", values[MEMBER_ID]))
        return FALSE;
    if (resume->id != NULL)
        return strcmp(values[MEMBER_ID], resume->id) == 0 &&
               (directory == NULL || aj_path_beneath(directory, context->project) != NULL);
    return (directory == NULL || strcmp(directory, context->directory) == 0) &&
           (unattended == NULL || resume->is_unattended ||
            strcmp(values[MEMBER_UNATTENDED], unattended) != 0);
}

AjConversation *aj_conversation_find(const AjPolicy *policy, int directory, const char *glob,
                                     const AjResumeOptions *resume, gint64 since, gint64 budget)
{
    g_auto(GStrv) members =
        aj_setting_split(aj_policy_setting(policy, AJ_SETTING_CONVERSATION_MEMBERS));
    char *equals =
        g_strv_length(members) > MEMBER_UNATTENDED ? strchr(members[MEMBER_UNATTENDED], '=') : NULL;
    g_autofree char *short_id = g_strndup(resume->id != NULL ? resume->id : "", SHORT_ID_LENGTH);
    g_auto(GStrv) parts = g_strsplit(glob, "/", -1);
    g_autoptr(GPtrArray) found =
        g_ptr_array_new_with_free_func((GDestroyNotify)aj_conversation_free);

    if (equals != NULL)
        *equals = '\0';
    if (directory >= 0 && *parts != NULL)
        list_matches(directory, "", parts, found);
    g_ptr_array_sort(found, compare_newest_first);
    for (guint i = 0; i < found->len && budget > 0; i++) {
        AjConversation *each = found->pdata[i];

        if (each->changed < since)
            break;
        if (*members == NULL)
            return g_ptr_array_steal_index(found, i);

        g_auto(GStrv) values = strstr(each->name, short_id) == NULL
                                   ? NULL
                                   : read_members(directory, each->name, members, &budget);
        if (values != NULL &&
            is_wanted(policy->context, values, equals != NULL ? equals + 1 : NULL, resume)) {
            each->id = g_strdup(values[MEMBER_ID]);
            return g_ptr_array_steal_index(found, i);
        }
    }
    return NULL;
}

/* This finds a secret of the run's in any context. A short or plain value could be other text. */
static void replace_known(GString *text, const AjSecretTable *known)
{
    for (guint i = 0; i < known->entries->len; i++) {
        const AjSecret *secret = &((const AjSecretEntry *)known->entries->pdata[i])->secret;

        if (aj_text_matches("(?=.*[a-zA-Z])(?=.*\\d|.{16})[^\"\\\\\\s]{10,}", secret->value))
            g_string_replace(text, secret->value, secret->placeholder, 0);
    }
}

GString *aj_conversation_read(int directory, const char *name, const AjSecretTable *known,
                              GError **error)
{
    g_autoptr(GString) real = aj_tree_read(directory, name, MAX_BYTES);
    g_autoptr(GString) text = g_string_new(NULL);

    if (real == NULL) {
        aj_fail_errno(error, "cannot read it");
        return NULL;
    }
    /* A power cut can leave zeros in a file, and the agents skip such lines. */
    for (char *zero = real->str; (zero = memchr(zero, '\0', real->str + real->len - zero)) != NULL;)
        *zero = ' ';
    for (const char *at = real->str, *end; *at != '\0'; at = end) {
        end = strchrnul(at + strnlen(at, PIECE_BYTES), '\n');

        g_autoptr(GString) piece = g_string_new_len(at, end - at);
        g_autofree char *source = g_strdup_printf("%s:%td", name, at - real->str);

        replace_known(piece, known);

        g_autoptr(GString) redacted = aj_redact(NULL, source, "conversation", piece, NULL, error);
        if (redacted == NULL)
            return NULL;
        g_string_append(text, redacted->str);
    }
    return g_steal_pointer(&text);
}
