/*
 * The parsers of agentjail-parse. Each takes the input and the arguments of one AjParseKind, and
 * returns its answer, or NULL for malformed input. They use no system call but to allocate.
 */
#pragma once

#include <glib.h>

#include "protocol/parse_protocol.h"

typedef GStrv AjParser(const GString *input, char **arguments);

AjParser aj_parse_config, aj_parse_config_edit;
AjParser aj_parse_index_names, aj_parse_index_entries, aj_parse_index_find, aj_parse_index_digest;
AjParser aj_parse_packed, aj_parse_packed_edit, aj_parse_reftable, aj_parse_reflog;
AjParser aj_parse_ignore, aj_parse_url, aj_parse_ssh_request, aj_parse_merge, aj_parse_redact;
AjParser aj_parse_other_projects, aj_parse_grant, aj_parse_setup;
AjParser aj_parse_conversation;
AjParser aj_parse_unredact;
AjParser aj_parse_index_directories, aj_parse_index_safety, aj_parse_index_unchanged;
AjParser aj_parse_login_read, aj_parse_login_store, aj_parse_login_merge;

extern AjParser *const aj_parsers[AJ_PARSE_KIND_COUNT];

/* Makes an answer of copies of its arguments. */
#define AJ_ANSWER(...) g_strdupv((char *[]){ __VA_ARGS__, NULL })
