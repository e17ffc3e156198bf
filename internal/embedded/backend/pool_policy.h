// A run hands parts of its work to a pool's threads, and then spins until they have finished. Where the cores are all
// busy, a thread that takes one from another run soon loses it again, and leaves its own run spinning.
#pragma once

#include <sched.h>

namespace berth {

// While a PoolPolicy lasts, the threads that this one starts get SCHED_BATCH. They keep their share of the CPU, and
// take an idle core at once, but do not preempt when they wake. A run does the parts that none has begun by itself.
class PoolPolicy {
public:
	PoolPolicy() : changed_(sched_getscheduler(0) == SCHED_OTHER && set(SCHED_BATCH)) {}
	~PoolPolicy() {
		if (changed_) set(SCHED_OTHER);
	}
	PoolPolicy(const PoolPolicy&) = delete;
	PoolPolicy& operator=(const PoolPolicy&) = delete;

private:
	static bool set(int policy) {
		const sched_param none{};
		return sched_setscheduler(0, policy, &none) == 0;
	}

	bool changed_;
};

}
