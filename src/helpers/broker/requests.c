#include "helpers/broker/requests.h"

#include "helpers/http/http1.h"

enum {
    MAX_LINE = 8192,
};

static AjServerNameCheck take_head(AjRequests *requests, const guint8 *data, gsize length,
                                   const char *name, gsize *used, char **other)
{
    AjFraming framing;
    AjServerNameCheck verdict = aj_server_name_inspect(data, length, name, &framing, other);

    if (verdict != AJ_SERVER_NAME_ACCEPTED)
        return verdict;

    *used += framing.head_length;
    if (framing.head_length == 0)
        *requests = (AjRequests){ G_MAXUINT64, AJ_PART_OTHER };
    else
        *requests = (AjRequests){ framing.body_length,
                                  framing.is_chunked ? AJ_PART_CHUNK_SIZE : AJ_PART_HEAD };
    return verdict;
}

/* A line of a chunked body must be exact, or the server might see the body end elsewhere. */
static AjServerNameCheck take_line(AjRequests *requests, const guint8 *data, gsize length,
                                   gsize *used)
{
    const guint8 *newline = memchr(data, '\n', MIN(length, MAX_LINE));

    if (newline == NULL)
        return length < MAX_LINE ? AJ_SERVER_NAME_INCOMPLETE : AJ_SERVER_NAME_REFUSED;

    gsize size = newline - data;
    g_autofree char *line = g_strndup((const char *)data, size);
    if (size == 0 || strcspn(line, "\r") != size - 1 || line[size - 1] != '\r')
        return AJ_SERVER_NAME_REFUSED;
    line[size - 1] = '\0';

    if (requests->next == AJ_PART_TRAILER)
        requests->next = *line == '\0' ? AJ_PART_HEAD : AJ_PART_TRAILER;
    else if (requests->next == AJ_PART_CHUNK_END && *line == '\0')
        requests->next = AJ_PART_CHUNK_SIZE;
    else if (requests->next == AJ_PART_CHUNK_SIZE &&
             aj_http1_parse_chunk_size(line, &requests->body_left))
        requests->next = requests->body_left > 0 ? AJ_PART_CHUNK_END : AJ_PART_TRAILER;
    else
        return AJ_SERVER_NAME_REFUSED;
    *used += size + 1;
    return AJ_SERVER_NAME_ACCEPTED;
}

AjServerNameCheck aj_requests_inspect(AjRequests *requests, const guint8 *data, gsize length,
                                      const char *name, gsize *used, char **other)
{
    AjServerNameCheck verdict = AJ_SERVER_NAME_ACCEPTED;

    for (*used = 0; *used < length && verdict == AJ_SERVER_NAME_ACCEPTED;) {
        gsize left = length - *used;
        gsize body = MIN(left, requests->body_left);

        if (body > 0) {
            requests->body_left -= body;
            *used += body;
        } else if (requests->next == AJ_PART_HEAD) {
            verdict = take_head(requests, data + *used, left, name, used, other);
        } else {
            verdict = take_line(requests, data + *used, left, used);
        }
    }
    return verdict;
}
