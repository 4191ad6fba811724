#include "support.h"

#include "common/json.h"
#include "helpers/http/http1.h"
#include "helpers/keeper/graphql.h"
#include "policy/http.h"

#define JSON "Content-Type: application/json\r\n"

/* The names with spaces between them, or "?" if the request cannot be read. */
static char *list(const char *target, const char *headers, const char *body)
{
    g_autofree char *head = g_strdup_printf("POST %s HTTP/1.1\r\n%s\r\n", target, headers);
    g_auto(AjHttpRequest) request = { 0 };

    assert_true(aj_http1_parse(head, strlen(head), &request, NULL));

    g_autoptr(GPtrArray) names = aj_graphql_list_mutations(&request, body, strlen(body));
    if (names == NULL)
        return g_strdup("?");
    g_ptr_array_add(names, NULL);
    return g_strjoinv(" ", (char **)names->pdata);
}

TEST(no_spelling_hides_a_mutation_or_makes_one_of_a_query)
{
    static const char *const cases[][2] = {
        { "{ mutation { drop } }", "" },
        { "query mutation($a: B = {c: \"mutation { drop }\"}) { drop }", "" },
        { "# mutation { drop }\r\nquery { ...F } fragment F on Query { merged }", "" },
        { "mutation { add(body: \"\\\") drop(\") { drop } }", "add" },
        { "mutation { add(body: \"\"\" \") drop(\n \"\"\") }", "add" },
        { "mutation { add { ...F } } fragment F on Payload { merged }", "add" },
        { "mutation M($a: [B!]! = [{c: 1}]) @d(e: 1) { drop(a: $a) @f { id } }", "drop" },
        { "mutation{add:drop,b #\n : drop}", "drop" },
        { "mutation { add(a: \"\\\\\") drop(a: \"#\") move }", "add drop move" },
        { "mutation { add(a: 1 # )\n) { a { b } } drop }", "add drop" },
        { "mutation { add ... on Mutation { ... @a(b: 1) { drop { id } } move } on }",
          "add drop move on" },
        { "fragment G on Mutation { drop } mutation { ...F } fragment F on Mutation { ...G }",
          "drop" },
        { "query A { a } mutation B { drop }", "drop" },
        { "mutation { drop", "?" },
        { "mutation { add } }", "?" },
        { "mutation { add(a: \"", "?" },
        { "mutation { add(a: \"\\", "?" },
        { "mutation { add(a: \"\n\") }", "?" },
        { "mutation { add(a: \"\"\" \\\"\"\") drop(a: \"\"\") }", "?" },
        { "mutation { add(a: \"\"\"a\"\"\"\") drop(a: \") }", "?" },
        { "mutation { add(a: 1 #\r\"\n) drop(a: 1 #\"\n) }", "?" },
        { "mutation { \\u0064rop }", "?" },
        { "Mutation { drop }", "?" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) body = g_string_new(NULL);

        aj_json_open(body, NULL, '{');
        aj_json_string(body, "query", cases[i][0]);
        aj_json_close(body, '}');

        g_autofree char *names = list("/", JSON, body->str);
        expect_text(cases[i][0], names, cases[i][1]);
    }
}

TEST(a_request_that_a_server_could_read_otherwise_is_unreadable)
{
    static const char query[] = "{\"query\":\"{a}\"}";
    static const char *const cases[][4] = {
        { "/", "", "", "" },
        { "/", "Content-Type: Application/JSON; charset=UTF-8\r\n", query, "" },
        { "/", "Content-Type: application/x-www-form-urlencoded\r\n", query, "" },
        { "/", JSON, "{\"\\u0071uery\":\"\\u006dutation{dr\\u006fp}\"}", "drop" },
        { "/", JSON, "[{\"query\":\"{a}\"},{\"query\":\"mutation{drop}\"}]", "drop" },
        { "/", JSON, "{\"query\":\"{a}\",\"variables\":{\"a\":99999999999999999999}}", "" },
        { "/", JSON, "{\"query\":\"mutation{drop}\",\"query\":\"{a}\"}", "?" },
        { "/", JSON, "{\"query\":\"{a}\",\"Query\":\"mutation{drop}\"}", "?" },
        { "/", JSON, "{\"query\":\"{a}\\u0000mutation{drop}\"}", "?" },
        { "/", JSON, "{\"query\":\"{a}\"}{}", "?" },
        { "/", JSON, "{\"id\":\"stored\"}", "?" },
        { "/", JSON, "[[]]", "?" },
        { "/", "", "{\"query\":\"{a}#&query=mutation{drop}\"}", "?" },
        { "/", "Content-Type: application/json; charset=utf-7\r\n", query, "?" },
        { "/", "Content-Type: application/graphql\r\n", "mutation{drop}", "?" },
        { "/", JSON JSON, query, "?" },
        { "/", JSON "Content-Encoding: gzip\r\n", query, "?" },
        { "/", "Upgrade: websocket\r\n", "", "?" },
        { "/?query=mutation{drop}", JSON, query, "?" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *names = list(cases[i][0], cases[i][1], cases[i][2]);

        expect(strcmp(names, cases[i][3]) == 0, "row %zu gave '%s'", i, names);
    }
}

TEST(a_mutation_meets_only_the_rules_for_mutations)
{
    static const char *const cases[][3] = {
        { "/graphql", "dropAll", "MUTATION a.test/graphql drop*" },
        { "/GraphQL/", "DROPDRAFT", "MUTATION a.test/graphql dropDraft" },
        { "/graphql", "add", "MUTATION a.test/graphql *" },
        { "/graphql", "(unreadable)", "none" },
        { "/other", "dropAll", "none" },
    };
    g_autoptr(AjPolicy) policy = load_policy(
        "[http]\nmutation a.test/graphql  dropDraft = allow\nMUTATION a.test/graphql drop* = ask\n"
        "MUTATION a.test/graphql * = allow\n* a.test = deny\n",
        NULL, NULL);

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        const AjRule *rule =
            aj_http_judge_mutation(policy, cases[i][1], "a.test", 443, cases[i][0]);

        expect_text(cases[i][1], rule == NULL ? "none" : rule->subject, cases[i][2]);
    }
    assert_string_equal(aj_http_judge(policy, "MUTATION", "a.test", 443, "/graphql")->subject,
                        "* a.test/**");
    assert_true(aj_http_is_graphql(policy, "a.test", 443, "/graphql%2F"));
    assert_false(aj_http_is_graphql(policy, "a.test", 443, "/other"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_spelling_hides_a_mutation_or_makes_one_of_a_query),
        cmocka_unit_test(a_request_that_a_server_could_read_otherwise_is_unreadable),
        scratch_test(a_mutation_meets_only_the_rules_for_mutations),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
