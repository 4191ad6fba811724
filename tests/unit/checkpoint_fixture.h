/* A project and its store in a scratch directory, for the tests of checkpoints. */
#pragma once

#include "checkpoint/take.h"
#include "support.h"

#define must(condition) expect(condition, "%s: %s", #condition, g_strerror(errno))
#define store_test(name) cmocka_unit_test_setup_teardown(name, enter, leave)
#define MEGABYTE (1L << 20)

extern AjStore home;
extern AjCheckpointStore *store;
extern char *project;
extern GRand *random_source;

AjCheckpointStore *open_store(const char *path, const char *common_directory);
void reopen(void);
int enter(void **state);
int leave(void **state);
void shell(const char *command);
void write_noise(const char *path, gint64 offset, gsize length);

/* `roots` are relative to the project and separated by spaces, or NULL for all of it. */
AjCheckpoint *try_take(AjTakeRequest request, const char *roots, GError **error);

AjCheckpoint *take_with(AjTakeRequest request, const char *roots);
AjCheckpoint *take(AjCheckpointKind kind, const char *run);
char *on_disk(void);
char *in_checkpoint(const AjCheckpoint *checkpoint, GError **error);
void expect_holds(const AjCheckpoint *checkpoint, const char *expected);
void expect_new_one_is_whole(void);
char *pack_file(const char *name);
gint64 size_of(const char *name);
guint count_listed(void);

/* Makes the newest checkpoint count as a cache, as if the files were a minute old by then. */
void age_files(void);

void expect_exit(pid_t child, int expected);
