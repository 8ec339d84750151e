/*
 * The service is the child of a background worker that does nothing else. If the worker itself
 * crashed, the whole server would restart; when its child does, nothing else is disturbed.
 *
 * Two bytes of a file are locked: one by the backend that is starting a worker, and one by the
 * worker for as long as it lives.
 */
#include "postgres.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/wait_event.h"

#include "engine/base/clock.h"
#include "pg/base/settings.h"
#include "pg/base/value_id.h"
#include "pg/client/launcher.h"
#include "service/protocol.h"

#define STARTER_BYTE 0
#define WORKER_BYTE 1

#define START_TIMEOUT_SECONDS 15
#define FIRST_BACKOFF_MILLISECONDS 10
#define LAST_BACKOFF_MILLISECONDS 10000

PGDLLEXPORT void gpusdtw_worker_main(Datum unused);

static void
nap(long milliseconds)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds,
	                 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

static bool
try_lock(int file, off_t byte)
{
	struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};

	return fcntl(file, F_SETLK, &lock) == 0;
}

static bool
worker_is_alive(int file)
{
	struct flock lock = {
		.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = WORKER_BYTE, .l_len = 1};

	return fcntl(file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static int
try_connect(void)
{
	struct sockaddr_un address = {AF_UNIX};
	int connection;

	if (!AcquireExternalFD())
		return -1;
	strlcpy(address.sun_path, service_socket_path, sizeof(address.sun_path));
	connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (connection >= 0 && connect(connection, (struct sockaddr *) &address, sizeof(address)) == 0)
		return connection;
	service_disconnect(connection);
	return -1;
}

void
service_disconnect(int socket)
{
	if (socket >= 0)
		close(socket);
	ReleaseExternalFD();
}

static BackgroundWorkerHandle *
register_worker(void)
{
	BackgroundWorker worker = {
		.bgw_name = "gpusdtw service",
		.bgw_type = "gpusdtw service",
		.bgw_flags = BGWORKER_SHMEM_ACCESS,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "gpusdtw",
		.bgw_function_name = "gpusdtw_worker_main",
	};
	BackgroundWorkerHandle *handle;

	strlcpy(worker.bgw_extra, service_socket_path, BGW_EXTRALEN);
	return RegisterDynamicBackgroundWorker(&worker, &handle) ? handle : NULL;
}

/* A worker that has just been registered takes a moment to lock its byte. */
static bool
service_is_coming(int lock_file, BackgroundWorkerHandle *worker, Patience patience)
{
	pid_t pid;

	if (worker != NULL && GetBackgroundWorkerPid(worker, &pid) != BGWH_STOPPED)
		return true;
	return patience == WAIT_FOR_RESTART && worker_is_alive(lock_file);
}

static int
start_and_connect(int lock_file, Patience patience, const char **problem)
{
	double deadline = clock_seconds() + START_TIMEOUT_SECONDS;
	BackgroundWorkerHandle *worker = NULL;
	int connection;

	while (!try_lock(lock_file, STARTER_BYTE) && clock_seconds() < deadline)
		nap(1);
	if (!worker_is_alive(lock_file) && (worker = register_worker()) == NULL)
	{
		*problem = "no background worker slot is free for the service; raise max_worker_processes";
		return -1;
	}
	while ((connection = try_connect()) < 0 && service_is_coming(lock_file, worker, patience) &&
	       clock_seconds() < deadline)
		nap(1);
	*problem = "the service is not running; the server's log says why";
	return connection;
}

int
service_connect(Patience patience, const char **problem)
{
	int connection = try_connect();
	int lock_file;

	*problem = "the service is not running";
	if (connection >= 0 || patience == ONLY_IF_RUNNING)
		return connection;

	lock_file = OpenTransientFile(service_lock_path, O_RDWR | O_CREAT);
	if (lock_file < 0)
	{
		*problem = psprintf("could not open file \"%s\": %m", service_lock_path);
		return -1;
	}
	connection = start_and_connect(lock_file, patience, problem);
	CloseTransientFile(lock_file);
	return connection;
}

void
service_start(void)
{
	const char *problem;
	int connection = service_connect(START_IF_ABSENT, &problem);

	if (connection >= 0)
		service_disconnect(connection);
}

static void
wake_worker(SIGNAL_ARGS)
{
	int saved_errno = errno;

	SetLatch(MyLatch);
	errno = saved_errno;
}

/* It is beside this library, which dynamic_library_path may have found outside $libdir. */
static void
find_service(char program[MAXPGPATH])
{
	Dl_info library;

	if (dladdr(service_lock_path, &library) == 0)
		elog(FATAL, "could not find the file of the gpusdtw library");
	join_path_components(program, library.dli_fname, "../gpusdtw_service");
	canonicalize_path(program);
}

static pid_t
spawn_service(void)
{
	char program[MAXPGPATH];
	char parent[MAXINT8LEN + 1];
	char *arguments[] = {program, MyBgworkerEntry->bgw_extra, parent, gpusdtw_gpu_name, NULL};
	posix_spawnattr_t attributes;
	sigset_t no_signals;
	pid_t service;

	find_service(program);
	snprintf(parent, sizeof(parent), "%d", MyProcPid);
	sigemptyset(&no_signals);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &no_signals);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	errno = posix_spawn(&service, program, NULL, &attributes, arguments, environ);
	if (errno != 0)
		ereport(FATAL, errcode_for_file_access(), errmsg("could not run \"%s\": %m", program));
	posix_spawnattr_destroy(&attributes);
	return service;
}

/* Reads the configuration again, if that has been asked for. */
static bool
reload_changes_gpu(void)
{
	char *before;
	bool is_changed;

	if (!ConfigReloadPending)
		return false;
	ConfigReloadPending = false;
	before = pstrdup(gpusdtw_gpu_name);
	ProcessConfigFile(PGC_SIGHUP);
	is_changed = strcmp(before, gpusdtw_gpu_name) != 0;
	pfree(before);
	return is_changed;
}

/*
 * Returns its wait status. A stopped service would hold up every search, so it is killed; so is
 * one whose cache is about to become unsafe, once in four billion OIDs, and one that is to move
 * to another GPU.
 */
static int
watch_service(pid_t service, bool *is_moving)
{
	bool were_expiring = value_ids_are_expiring();
	int status = 0;

	while (waitpid(service, &status, WNOHANG | WUNTRACED) == 0 || WIFSTOPPED(status))
	{
		bool are_expiring = value_ids_are_expiring();

		*is_moving |= reload_changes_gpu();
		if (WIFSTOPPED(status) || ShutdownRequestPending || *is_moving ||
		    (are_expiring && !were_expiring))
			kill(service, SIGKILL);
		were_expiring = are_expiring;
		status = 0;
		nap(1000);
	}
	return status;
}

void
gpusdtw_worker_main(Datum unused)
{
	int lock_file = BasicOpenFile(service_lock_path, O_RDWR | O_CREAT | O_CLOEXEC);
	long backoff = 0;

	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGCHLD, wake_worker);
	BackgroundWorkerUnblockSignals();
	if (!try_lock(lock_file, WORKER_BYTE))
		return;

	while (!ShutdownRequestPending)
	{
		double began = clock_seconds();
		bool is_moving = false;
		int status = watch_service(spawn_service(), &is_moving);
		double ended = clock_seconds();

		unlink(MyBgworkerEntry->bgw_extra);
		if (status == 0 || ShutdownRequestPending)
			break;
		if (is_moving)
		{
			ereport(LOG,
			        errmsg("gpusdtw service starts again, because gpusdtw.gpu_name is now \"%s\"",
			               gpusdtw_gpu_name));
			continue;
		}

		/* A service that has outlived the last delay earns the shortest one again. */
		backoff = 1000 * (ended - began) > (double) backoff + 1000 ? 0 : backoff;
		backoff = Min(Max(2 * backoff, FIRST_BACKOFF_MILLISECONDS), LAST_BACKOFF_MILLISECONDS);
		ereport(LOG, errmsg("gpusdtw service ended: %s", wait_result_to_str(status)),
		        errdetail("It starts again in %ld ms.", backoff));
		while (!ShutdownRequestPending && 1000 * (clock_seconds() - ended) < (double) backoff)
			nap(FIRST_BACKOFF_MILLISECONDS);
	}
}
