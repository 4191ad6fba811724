/* Describing a project's profile in sentences, which the user is asked to trust. */
#pragma once

#include "policy/source.h"

/*
 * Adds one sentence for each line of a valid profile. A rule that an unset variable disables today
 * is described too, since it may apply later.
 */
void aj_describe_source(const AjSource *source, const AjContext *context, GPtrArray *sentences);

/* Whether a file with the sentences `now` may let the jail do more than one with `before`. */
gboolean aj_describe_may_grant_more(GStrv now, GStrv before);
