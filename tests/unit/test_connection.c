#include "support.h"

#include <sys/socket.h>
#include <unistd.h>

#include "net/connection.h"

TEST(a_helper_finds_only_the_connections_in_its_own_stage)
{
    g_autoptr(AjConnection) kept = aj_connection_new(&(AjDial){ 0 });
    g_autoptr(AjConnection) plain = aj_connection_new(&(AjDial){ 0 });
    AjConnectionTable table;

    aj_connection_table_init(&table);
    aj_connection_table_enter(&table, kept, AJ_STAGE_KEEPER);
    guint32 id = kept->id;
    aj_connection_table_enter(&table, kept, AJ_STAGE_BROKER);
    aj_connection_table_enter(&table, plain, AJ_STAGE_BROKER);
    assert_ptr_equal(aj_connection_table_find(&table, id, AJ_STAGE_BROKER), kept);
    assert_null(aj_connection_table_find(&table, plain->id, AJ_STAGE_KEEPER));
    assert_int_equal(table.count[AJ_STAGE_BROKER], 2);

    aj_connection_table_leave_all(&table, AJ_STAGE_BROKER);
    assert_null(aj_connection_table_find(&table, id, AJ_STAGE_BROKER));
    assert_ptr_equal(aj_connection_table_find(&table, id, AJ_STAGE_KEEPER), kept);
    assert_int_equal(table.count[AJ_STAGE_BROKER], 0);
    assert_int_equal(table.count[AJ_STAGE_KEEPER], 1);
    aj_connection_table_clear(&table);
}

TEST(the_client_is_closed_when_the_connection_leaves_its_last_stage)
{
    AjConnection *connection = aj_connection_new(&(AjDial){ 0 });
    AjConnectionTable table;
    int ends[2];
    char byte;

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    connection->client = ends[0];
    aj_connection_table_init(&table);
    aj_connection_table_enter(&table, connection, AJ_STAGE_QUESTION);
    aj_connection_unref(connection);
    assert_int_equal(read(ends[1], &byte, 1), -1);

    aj_connection_table_leave_all(&table, AJ_STAGE_QUESTION);
    assert_int_equal(read(ends[1], &byte, 1), 0);
    aj_connection_table_clear(&table);
    close(ends[1]);
}

TEST(an_id_in_use_is_skipped_when_the_counter_wraps)
{
    g_autoptr(AjConnection) old = aj_connection_new(&(AjDial){ 0 });
    g_autoptr(AjConnection) new = aj_connection_new(&(AjDial){ 0 });
    AjConnectionTable table;

    aj_connection_table_init(&table);
    aj_connection_table_enter(&table, old, AJ_STAGE_KEEPER);
    table.last_id = old->id - 1;
    aj_connection_table_enter(&table, new, AJ_STAGE_KEEPER);
    assert_ptr_equal(aj_connection_table_find(&table, old->id, AJ_STAGE_KEEPER), old);
    assert_ptr_equal(aj_connection_table_find(&table, new->id, AJ_STAGE_KEEPER), new);
    aj_connection_table_clear(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_helper_finds_only_the_connections_in_its_own_stage),
        cmocka_unit_test(the_client_is_closed_when_the_connection_leaves_its_last_stage),
        cmocka_unit_test(an_id_in_use_is_skipped_when_the_counter_wraps),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
