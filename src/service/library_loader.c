#include "service/library_loader.h"

#include <dlfcn.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MODEL_AT_ADDRESS "%.95s at %.23s"

/* One address is 0000:03:00.0 to the runtimes, 00000000:03:00.0 to nvidia-smi and 03:00.0 to lspci.
 */
static const char *
without_leading_zeros(const char *address)
{
	return address + strspn(address, "0:");
}

bool
card_is_wanted(const GpuCard *card, const char *wanted)
{
	char both[sizeof(card->model) + sizeof(card->address) + sizeof(MODEL_AT_ADDRESS)];

	if (wanted == NO_CARD)
		return false;
	snprintf(both, sizeof(both), MODEL_AT_ADDRESS, card->model, card->address);
	return strcmp(wanted, ANY_CARD) == 0 || strcasecmp(wanted, card->model) == 0 ||
	       strcasecmp(wanted, both) == 0 ||
	       (card->address[0] != '\0' &&
	        strcasecmp(without_leading_zeros(wanted), without_leading_zeros(card->address)) == 0);
}

static const char *
list_cards(const GpuLibrary *library, LoadedLibrary *loaded)
{
	GpuCard cards[MAX_CARDS];
	const char *problem = library->list_cards(cards, &loaded->card_count);

	for (uint32_t at = 0; at < loaded->card_count; at++)
	{
		ListedCard *listed = &loaded->cards[at];
		const GpuCard *card = &cards[at];
		int namesakes = 0;

		for (uint32_t other = 0; other < loaded->card_count; other++)
			namesakes += strcasecmp(card->model, cards[other].model) == 0;
		listed->card = *card;
		if (card->model[0] != '\0' && namesakes > 1)
			snprintf(listed->name, sizeof(listed->name), MODEL_AT_ADDRESS, card->model,
			         card->address);
		else
			snprintf(listed->name, sizeof(listed->name), "%.95s",
			         card->model[0] != '\0' ? card->model : card->address);
	}
	return problem;
}

/* Returns NULL, or the problem of the last card that was wanted. */
static const char *
open_first_wanted(const GpuLibrary *library, LoadedLibrary *loaded, const char *wanted)
{
	const char *problem = "it has no such card";

	for (uint32_t at = 0; at < loaded->card_count; at++)
	{
		GpuCard *card = &loaded->cards[at].card;

		if (!card_is_wanted(card, wanted))
			continue;
		if (card->problem[0] != '\0')
			problem = card->problem;
		else if ((problem = library->open(at)) != NULL)
			snprintf(card->problem, sizeof(card->problem), "%s", problem);
		else
		{
			memcpy(loaded->name, loaded->cards[at].name, sizeof(loaded->name));
			loaded->memory_size = card->memory_size;
			loaded->open_card = at;
			break;
		}
	}
	return problem;
}

LoadedLibrary
library_load(const char *path, const char *wanted)
{
	LoadedLibrary loaded = {0};
	void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	const GpuLibrary *(*entry)(void) = handle != NULL ? dlsym(handle, GPU_LIBRARY_SYMBOL) : NULL;
	const GpuLibrary *library = entry != NULL ? entry() : NULL;
	const char *problem;

	if (library == NULL)
		problem = dlerror();
	else if (library->version != GPU_LIBRARY_VERSION)
		problem = "the GPU library is from another version of gpusdtw";
	else
	{
		loaded.was_started = true;
		if ((problem = list_cards(library, &loaded)) == NULL)
			problem = open_first_wanted(library, &loaded, wanted);
	}

	if (problem == NULL)
		loaded.library = library;
	else
		snprintf(loaded.problem, sizeof(loaded.problem), "%s", problem);
	return loaded;
}

TrialOutcome
library_try_in_new_process(const char *path, const char *wanted)
{
	char *arguments[] = {"gpusdtw_service", TRY_LIBRARY_OPTION, (char *) path, (char *) wanted,
	                     NULL};
	pid_t child;
	int status;

	if (posix_spawn(&child, "/proc/self/exe", NULL, NULL, arguments, environ) != 0 ||
	    waitpid(child, &status, 0) != child)
		return TRIAL_FAILED;
	if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL)
		return TRIAL_CRASHED;
	return status == 0 ? TRIAL_OPENED : TRIAL_FAILED;
}
