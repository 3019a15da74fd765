// What threads.c measures, for Go's timers.
//
//	threads-go random|oldest SIZE THREADS
//	threads-go lateness
package main

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"sort"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	timeout = 20 * time.Second
	span    = 150 * time.Millisecond
	batch   = 256
	spaced  = 300
)

type caller struct {
	operations int64
	_          [120]byte // Keeps two callers off one cache line.
}

// A timer stays with the processor that made it, so each caller makes its own.
func (c *caller) churn(oldest bool, size int, seed uint64, filled *sync.WaitGroup) {
	timers := make([]*time.Timer, size)
	for i := range timers {
		timers[i] = time.AfterFunc(timeout, func() { log.Fatal("a timeout fired") })
	}
	filled.Done()
	for timer := -1; ; atomic.AddInt64(&c.operations, batch) {
		for i := 0; i < batch; i++ {
			if !oldest {
				seed = seed*6364136223846793005 + 1442695040888963407
				timer = int((seed >> 32) * uint64(size) >> 32)
			} else if timer++; timer == size {
				timer = 0
			}
			if !timers[timer].Stop() {
				log.Fatal("a timer was not pending")
			}
			timers[timer].Reset(timeout)
		}
	}
}

func countOperations(callers []caller) (total int64) {
	for i := range callers {
		total += atomic.LoadInt64(&callers[i].operations)
	}
	return total
}

func timeChurn(oldest bool, size, threads int) {
	callers := make([]caller, threads)
	var filled sync.WaitGroup
	filled.Add(threads)
	for i := range callers {
		go callers[i].churn(oldest, size/threads, uint64(i+1), &filled)
	}
	filled.Wait()
	runtime.GC() // So that collecting after the fill is not timed.
	time.Sleep(span)
	begin, before := time.Now(), countOperations(callers)
	time.Sleep(span)
	fmt.Printf("ns %.2f\n", float64(time.Since(begin))/float64(countOperations(callers)-before))
}

func timeLateness() {
	lateness := make([]float64, spaced)
	var fired sync.WaitGroup
	fired.Add(spaced)
	first := time.Now().Add(10 * time.Millisecond)
	for i := range lateness {
		late, deadline := &lateness[i], first.Add(time.Duration(i)*500*time.Microsecond)
		time.AfterFunc(time.Until(deadline), func() {
			*late = float64(time.Since(deadline)) / 1e3
			fired.Done()
		})
	}
	fired.Wait()
	sort.Float64s(lateness)
	fmt.Printf("p50 %.3f\n", lateness[spaced/2])
}

func numberIn(text string) int {
	number, err := strconv.Atoi(text)
	if err != nil || number < 1 {
		log.Fatalf("not a count: %s", text)
	}
	return number
}

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 1 && args[0] == "lateness":
		timeLateness()
	case len(args) == 3 && (args[0] == "random" || args[0] == "oldest"):
		timeChurn(args[0] == "oldest", numberIn(args[1]), numberIn(args[2]))
	default:
		log.Fatal("usage: threads-go lateness | random|oldest SIZE THREADS")
	}
}
