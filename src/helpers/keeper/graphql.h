/* Finds the mutations in a GraphQL request. Where servers could differ, it gives up. */
#pragma once

#include "helpers/http/request.h"

/*
 * The name of each mutation that the request could run, once. NULL if the request cannot be read
 * with certainty.
 */
GPtrArray *aj_graphql_list_mutations(const AjHttpRequest *request, const char *body, gsize length);
