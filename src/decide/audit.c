#include "decide/audit.h"

#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "common/text.h"
#include "config.h"
#include "store/runs.h"

enum {
    /* For each kind of event and verdict, so that a flood of one cannot crowd out another. */
    MAX_DISTINCT = 5000,
};

struct AjAudit {
    int fd;
    off_t length;
    int failure;
    GPtrArray *events;  /* each distinct line's JSON members without the time, in order */
    GHashTable *counts; /* one of `events` → how often it happened */
    GHashTable *distinct_by_kind;
    guint64 unlogged;
};

static void write_line(AjAudit *audit, const char *members)
{
    g_autofree char *time = aj_text_timestamp();
    g_autofree char *line = g_strdup_printf("{\"time\":\"%s\",%s}\n", time, members);

    if (aj_fd_write_all(audit->fd, line, strlen(line))) {
        audit->length += (off_t)strlen(line);
        return;
    }
    audit->failure = errno;
    if (ftruncate(audit->fd, audit->length) < 0) /* A partial line would corrupt the next. */
        aj_fd_clear(&audit->fd);
}

static GString *begin_members(const char *event)
{
    GString *members = g_string_new(NULL);

    aj_json_string(members, "event", event);
    return members;
}

static gboolean check_written(const AjAudit *audit, GError **error)
{
    if (audit->failure == 0)
        return TRUE;
    aj_error_set(error, audit->failure, "cannot write the audit log");
    aj_error_add_cure(error, "make room for it, or point XDG_STATE_HOME elsewhere");
    return FALSE;
}

AjAudit *aj_audit_start(int fd, const AjStartEvent *start, GError **error)
{
    g_autoptr(AjAudit) audit = g_new(AjAudit, 1);
    g_autoptr(GString) members = begin_members("start");

    *audit = (AjAudit){
        .fd = fd,
        .events = g_ptr_array_new_with_free_func(g_free),
        .counts = g_hash_table_new(g_str_hash, g_str_equal),
        .distinct_by_kind = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    aj_json_number(members, "format", AJ_AUDIT_FORMAT);
    aj_json_string(members, "run", start->run);
    aj_json_string(members, "name", start->name);
    aj_json_string(members, "version", AJ_VERSION);
    aj_json_string(members, "project", start->project);
    aj_json_string(members, "profile", start->profile);
    aj_json_string(members, "program", start->program);
    aj_json_string(members, "branch", start->branch);
    aj_json_string(members, "mode", start->is_started ? "started" : NULL);
    aj_json_string(members, "network", start->network);
    aj_json_string(members, "gate", start->gate);
    aj_json_number(members, "landlock_abi", start->landlock_abi);
    write_line(audit, members->str);
    return check_written(audit, error) ? g_steal_pointer(&audit) : NULL;
}

static gboolean has_room(AjAudit *audit, const AjEvent *event)
{
    char *kind = g_strdup_printf("%s %d", event->event, event->verdict == AJ_VERDICT_ALLOW);
    guint distinct = GPOINTER_TO_UINT(g_hash_table_lookup(audit->distinct_by_kind, kind));

    g_hash_table_replace(audit->distinct_by_kind, kind,
                         GUINT_TO_POINTER(MIN(distinct + 1, MAX_DISTINCT)));
    return distinct < MAX_DISTINCT;
}

static GString *format_event(const AjEvent *event)
{
    GString *members = begin_members(event->event);
    g_autofree char *rule = event->rule == NULL ? NULL : aj_rule_describe(event->rule);
    gboolean remembered = event->rule != NULL && event->rule->origin.layer == AJ_LAYER_ANSWERS;

    aj_json_string(members, "subject", event->subject);
    if (event->verdict != AJ_VERDICT_NONE)
        aj_json_string(members, "verdict", event->verdict == AJ_VERDICT_ALLOW ? "allow" : "deny");
    aj_json_string(members, "rule", rule);
    aj_json_string(members, "program", event->program);
    aj_json_string(members, "answered_by", remembered ? "remembered" : event->answered_by);
    aj_json_string(members, "reason", event->reason);
    return members;
}

void aj_audit_record(AjAudit *audit, const AjEvent *event)
{
    g_autoptr(GString) members = format_event(event);
    gsize count = GPOINTER_TO_SIZE(g_hash_table_lookup(audit->counts, members->str));
    char *key = members->str;

    if (count == 0 && !has_room(audit, event)) {
        audit->unlogged++;
        return;
    }
    if (count == 0) {
        key = g_strdup(key);
        g_ptr_array_add(audit->events, key);
        write_line(audit, key);
    }
    /* For a repeat, `key` is temporary: g_hash_table_insert() keeps the earlier copy. */
    g_hash_table_insert(audit->counts, key, GSIZE_TO_POINTER(count + 1));
}

void aj_audit_record_each(AjAudit *audit, const AjEvent *event)
{
    g_autoptr(GString) members = format_event(event);

    write_line(audit, members->str);
}

static void write_with_number(AjAudit *audit, GString *taken, const char *key, gint64 number)
{
    g_autoptr(GString) members = taken;

    aj_json_number(members, key, number);
    write_line(audit, members->str);
}

gboolean aj_audit_finish(AjAudit *audit, int status, GError **error)
{
    static const AjEvent overflow = {
        .event = "limit",
        .subject = "audit log",
        .reason = "too many different events; these were only counted",
    };

    for (guint i = 0; i < audit->events->len; i++) {
        const char *members = audit->events->pdata[i];
        gsize count = GPOINTER_TO_SIZE(g_hash_table_lookup(audit->counts, members));

        if (count > 1)
            write_with_number(audit, g_string_new(members), "count", (gint64)count);
    }
    if (audit->unlogged > 0)
        write_with_number(audit, format_event(&overflow), "count", (gint64)audit->unlogged);
    write_with_number(audit, begin_members("exit"), "status", status);
    return check_written(audit, error);
}

void aj_audit_free(AjAudit *audit)
{
    aj_fd_clear(&audit->fd);
    g_hash_table_unref(audit->counts);
    g_hash_table_unref(audit->distinct_by_kind);
    g_ptr_array_unref(audit->events);
    g_free(audit);
}
