/* Finds the secrets inside a text, such as a command line, a URL or a comment. */
#pragma once

#include <glib.h>

typedef enum {
    AJ_ENCODING_NONE,
    AJ_ENCODING_URL,
    AJ_ENCODING_BASIC, /* USER:PASSWORD in base64 */
    AJ_ENCODING_BASE64,
} AjEncoding;

typedef struct {
    const char *start;
    const char *end;
    AjEncoding encoding;
    char *url;    /* the URL, without its query, whose user or password it is; or NULL */
    char *header; /* the header that it is written in, or NULL */
} AjFind;

typedef enum {
    AJ_SCAN_SETTING,  /* ids and hashes stay */
    AJ_SCAN_CODE,     /* so do they, unless one is a whole string */
    AJ_SCAN_VARIABLE, /* no random value of a NAME=VALUE stays, but a password on localhost does */
    AJ_SCAN_COMMENT,  /* no random word stays */
} AjScanMode;

/* A list of AjFind. The functions below add to it in the order of the text. */
GArray *aj_finds_new(void);
AjFind *aj_finds_add(GArray *finds, const char *start, const char *end, AjEncoding encoding);

/* Adds a whole value, but for a scheme such as "Bearer " and references such as ${NAME}. */
void aj_finds_add_value(GArray *finds, const char *start, const char *end,
                        gboolean unless_harmless);

/* Names the header of the finds from index `first` on. */
void aj_finds_set_header(GArray *finds, guint first, const char *name, gsize length);

/* Adds the secret part of USER or USER:PASSWORD. */
void aj_scan_userinfo(GArray *finds, const char *start, const char *end);

void aj_scan(GArray *finds, const char *text, AjScanMode mode);

/* Scans the URL whose scheme is at `start`, up to its query. Returns where it stopped. */
const char *aj_scan_url(GArray *finds, const char *start, gboolean is_whole_value, AjScanMode mode);
