/* The one path from a parsed request to its verdict and its secrets, for every version of HTTP. */
#pragma once

#include "helpers/http/request.h"
#include "helpers/keeper/session.h"
#include "helpers/keeper/uplink.h"

#define AJ_ADMISSION_TEXT "text/plain; charset=utf-8"

enum {
    AJ_ADMISSION_MAX_HEAD = 64 * 1024,
    AJ_ADMISSION_MAX_BODY = 256 * 1024,
};

typedef enum {
    AJ_ADMISSION_NEW,
    AJ_ADMISSION_WAITS,      /* call aj_admission_take_verdict() */
    AJ_ADMISSION_NEEDS_BODY, /* call aj_admission_take_body() */
    AJ_ADMISSION_ALLOWED,    /* `request` is ready for the server */
    AJ_ADMISSION_REFUSED,    /* reply with `status`, `type` and `refusal` */
} AjAdmissionState;

typedef struct {
    AjAdmissionState state;
    AjHttpRequest request;
    char status[48]; /* as in "403 Forbidden" */
    const char *type;
    char *refusal;
    const AjSession *session;
    AjInquiry inquiry;
    gboolean wants_tokens; /* the supervisor may answer the request itself */
    gboolean is_graphql;
    GPtrArray *mutations; /* the names that are still to be judged; NULL until the body is read */
    GArray *credentials;  /* those still to be asked about; NULL until the rules allow it */
} AjAdmission;

void aj_admission_clear(AjAdmission *admission);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjAdmission, aj_admission_clear)

/*
 * `head` is in HTTP/1's syntax, and is refused if it is longer than AJ_ADMISSION_MAX_HEAD. Each
 * verdict that arrives raises the eventfd `wake`, unless that is -1.
 */
void aj_admission_begin(AjAdmission *admission, const AjSession *session, const GString *head,
                        int wake);

/* Without `blocks`, does nothing if the verdict has not arrived. */
void aj_admission_take_verdict(AjAdmission *admission, gboolean blocks);

/* `body` is whole, or else has at least AJ_ADMISSION_MAX_BODY bytes. */
void aj_admission_take_body(AjAdmission *admission, const GString *body);
