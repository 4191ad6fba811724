#include "helpers/parse/parsers.h"

AjParser *const aj_parsers[AJ_PARSE_KIND_COUNT] = {
    [AJ_PARSE_CONFIG] = aj_parse_config,
    [AJ_PARSE_CONFIG_EDIT] = aj_parse_config_edit,
    [AJ_PARSE_INDEX_NAMES] = aj_parse_index_names,
    [AJ_PARSE_INDEX_ENTRIES] = aj_parse_index_entries,
    [AJ_PARSE_INDEX_FIND] = aj_parse_index_find,
    [AJ_PARSE_INDEX_UNCHANGED] = aj_parse_index_unchanged,
    [AJ_PARSE_INDEX_DIGEST] = aj_parse_index_digest,
    [AJ_PARSE_PACKED] = aj_parse_packed,
    [AJ_PARSE_PACKED_EDIT] = aj_parse_packed_edit,
    [AJ_PARSE_REFTABLE] = aj_parse_reftable,
    [AJ_PARSE_REFLOG] = aj_parse_reflog,
    [AJ_PARSE_IGNORE] = aj_parse_ignore,
    [AJ_PARSE_URL] = aj_parse_url,
    [AJ_PARSE_SSH_REQUEST] = aj_parse_ssh_request,
    [AJ_PARSE_MERGE] = aj_parse_merge,
    [AJ_PARSE_INDEX_DIRECTORIES] = aj_parse_index_directories,
    [AJ_PARSE_INDEX_SAFETY] = aj_parse_index_safety,
    [AJ_PARSE_REDACT] = aj_parse_redact,
};
