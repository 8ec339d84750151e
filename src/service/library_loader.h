/* Loading one vendor's GPU library, and choosing among its cards. */
#ifndef GPUSDTW_LIBRARY_LOADER_H
#define GPUSDTW_LIBRARY_LOADER_H

#include "engine/gpu_library.h"

#define TRY_LIBRARY_OPTION "--try"

/* A runtime that takes longer to list its cards in a trial counts as having crashed. */
#define LISTING_SECONDS 30

/* In place of the name of the card that is wanted. */
#define ANY_CARD ""
#define NO_CARD NULL

typedef struct ListedCard
{
	GpuCard card;
	char name[128]; /* its model, and its address if the model does not tell it from the others */
} ListedCard;

typedef struct LoadedLibrary
{
	const GpuLibrary *library; /* NULL unless one of its cards is open */
	char problem[256];         /* why none is */
	char name[128];            /* of the open card, as are the next two */
	size_t memory_size;
	uint32_t open_card;

	uint32_t card_count;
	ListedCard cards[MAX_CARDS];
	bool was_started; /* it loaded, so the vendor's runtime was asked for its cards */
} LoadedLibrary;

/* Whether `wanted` is ANY_CARD, or the card's model, its address, or "MODEL at ADDRESS". */
extern bool card_is_wanted(const GpuCard *card, const char *wanted);

/* Loads a GPU library, lists its cards, and opens the first wanted one that works. */
extern LoadedLibrary library_load(const char *path, const char *wanted);

typedef enum TrialOutcome
{
	TRIAL_OPENED,
	TRIAL_FAILED,
	TRIAL_CRASHED
} TrialOutcome;

/* What library_load does in another run of the service, which then exits. */
extern TrialOutcome library_try_in_new_process(const char *path, const char *wanted);

#endif
