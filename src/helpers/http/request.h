/* The head of an HTTP request, apart from the syntax in which it came. */
#pragma once

#include <glib.h>

typedef struct {
    char *method;
    char *authority;  /* HOST[:PORT] of an absolute URL or of a CONNECT; otherwise NULL */
    char *path;       /* empty for a CONNECT */
    char *query;      /* with its '?', or empty */
    GPtrArray *names; /* of the headers, in their order and spelling */
    GPtrArray *values;
    guint64 body_length;
    gboolean is_chunked; /* the length of the body is not known in advance */
    gboolean is_http_1_0;
} AjHttpRequest;

void aj_http_request_clear(AjHttpRequest *request);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjHttpRequest, aj_http_request_clear)

/*
 * Whether header number `index` has one of the `names`, which are in lower case with a space
 * between them. A name that ends in '*' is a prefix. Like CGI, this reads '_' as '-'.
 */
gboolean aj_http_header_is(const AjHttpRequest *request, guint index, const char *names);

/*
 * Counts the headers that have one of the `names`. *value, unless NULL, gets the last one's value,
 * or "" if there is none or its name is spelt with '_'.
 */
guint aj_http_find_header(const AjHttpRequest *request, const char *names, const char **value);

void aj_http_remove_headers(AjHttpRequest *request, const char *names);

/* Removes "Expect: 100-continue". If it was there, the caller must send the reply 100. */
gboolean aj_http_take_expectation(AjHttpRequest *request);

/* Whether `text` has a control character other than `allowed`. */
gboolean aj_http_has_control(const char *text, char allowed);
