/* The audit log of one run. A repeated event is written once, and counted at the end. */
#pragma once

#include "policy/rule.h"

typedef struct {
    const char *event;
    const char *subject;
    AjVerdict verdict; /* allow or deny, set only by decide.c; otherwise AJ_VERDICT_NONE */
    const AjRule *rule;
    const char *program;
    const char *reason; /* what the rule alone does not explain */
    const char *answered_by;
} AjEvent;

typedef struct {
    const char *run;
    const char *name; /* may be NULL */
    const char *project;
    const char *profile;
    const char *program; /* NULL for a jail with no command */
    const char *branch;  /* may be NULL */
    gboolean is_started;
    const char *network;
    const char *gate;
    int landlock_abi;
} AjStartEvent;

typedef struct AjAudit AjAudit;

/* Takes `fd`. */
AjAudit *aj_audit_start(int fd, const AjStartEvent *start, GError **error);
void aj_audit_record(AjAudit *audit, const AjEvent *event);
/* Writes a repeat too. Only for what the user does, which a jail cannot flood the log with. */
void aj_audit_record_each(AjAudit *audit, const AjEvent *event);

/* FALSE if any line since the start could not be written. */
gboolean aj_audit_finish(AjAudit *audit, int status, GError **error);

void aj_audit_free(AjAudit *audit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjAudit, aj_audit_free)
