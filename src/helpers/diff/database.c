#include "helpers/diff/database.h"

#include <git2/sys/odb_backend.h>

#include "common/fd.h"

/* Avoids git_odb_open(), which would follow alternates that the jail has written. */
static gboolean add_objects(git_odb *objects, int directory)
{
    g_autofree char *path = aj_fd_path(directory);
    git_odb_backend *loose;
    git_odb_backend *packed;

    return directory < 0 || (git_odb_backend_loose(&loose, path, -1, 0, 0, 0) == 0 &&
                             git_odb_add_backend(objects, loose, 1) == 0 &&
                             git_odb_backend_pack(&packed, path) == 0 &&
                             git_odb_add_backend(objects, packed, 2) == 0);
}

gboolean aj_database_open(AjDatabase *database, int users_objects, int jails_objects)
{
    *database = (AjDatabase){ 0 };
    return git_odb_new(&database->users) == 0 && git_odb_new(&database->both) == 0 &&
           add_objects(database->users, users_objects) &&
           add_objects(database->both, users_objects) &&
           add_objects(database->both, jails_objects) &&
           git_repository_wrap_odb(&database->repository, database->both) == 0;
}

void aj_database_clear(AjDatabase *database)
{
    git_repository_free(database->repository);
    git_odb_free(database->both);
    git_odb_free(database->users);
}
