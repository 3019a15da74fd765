// What threads.c measures, for Go's timers.
//
//	threads-go restart|random|oldest SIZE THREADS
//	threads-go steady|lateness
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
	"syscall"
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

// 192 bytes. A Go timer cannot be kept inside another structure.
type connection struct {
	uses  uint64
	timer *time.Timer
	_     [176]byte
}

// A timer stays with the processor that made it, so each caller makes its own.
func (c *caller) churn(operation string, size int, seed uint64, filled *sync.WaitGroup) {
	connections := make([]connection, size)
	for i := range connections {
		connections[i].timer = time.AfterFunc(timeout, func() { log.Fatal("a timeout fired") })
	}
	filled.Done()
	oldest, stops := operation == "oldest", operation != "restart"
	for timer := -1; ; atomic.AddInt64(&c.operations, batch) {
		for i := 0; i < batch; i++ {
			if !oldest {
				seed = seed*6364136223846793005 + 1442695040888963407
				timer = int((seed >> 32) * uint64(size) >> 32)
			} else if timer++; timer == size {
				timer = 0
			}
			used := &connections[timer]
			used.uses++
			if stops && !used.timer.Stop() {
				log.Fatal("a timer was not pending")
			}
			used.timer.Reset(timeout)
		}
	}
}

func countOperations(callers []caller) (total int64) {
	for i := range callers {
		total += atomic.LoadInt64(&callers[i].operations)
	}
	return total
}

func timeChurn(operation string, size, threads int) {
	callers := make([]caller, threads)
	var filled sync.WaitGroup
	filled.Add(threads)
	for i := range callers {
		go callers[i].churn(operation, size/threads, uint64(i+1), &filled)
	}
	filled.Wait()
	runtime.GC() // So that collecting after the fill is not timed.
	time.Sleep(span)
	begin, before := time.Now(), countOperations(callers)
	time.Sleep(span)
	fmt.Printf("ns %.2f\n", float64(time.Since(begin))/float64(countOperations(callers)-before))
}

const (
	steadyTimers    = 100000
	steadyTimeout   = 200 * time.Millisecond
	perTurn         = 1000
	roundsOfSilence = 4
	silences        = 4
)

func playSilence(connections []connection, silent int, nextTurn *time.Time) (restarts int) {
	for i := 0; i < roundsOfSilence*steadyTimers; i++ {
		if i%perTurn == 0 {
			*nextTurn = nextTurn.Add(time.Millisecond)
			time.Sleep(time.Until(*nextTurn))
		}
		if timer := i * 61803 % steadyTimers; timer%10 != silent {
			connections[timer].uses++
			connections[timer].timer.Reset(steadyTimeout)
			restarts++
		}
	}
	return restarts
}

func cpuTime() int64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func timeSteadyState() {
	var fired int64
	connections := make([]connection, steadyTimers)
	for i := range connections {
		used := &connections[i]
		used.timer = time.AfterFunc(timeout, func() {
			used.uses++
			atomic.AddInt64(&fired, 1)
		})
		used.timer.Stop()
	}
	runtime.GC()
	nextTurn := time.Now()
	playSilence(connections, 0, &nextTurn)
	cpu, restarts := cpuTime(), 0
	for silent := 1; silent <= silences; silent++ {
		restarts += playSilence(connections, silent, &nextTurn)
	}
	fmt.Printf("ns %.2f\n", float64(cpuTime()-cpu)/float64(restarts))
	if atomic.LoadInt64(&fired) < silences*steadyTimers/10 {
		log.Fatal("too few timers fired")
	}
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
	case len(args) == 1 && args[0] == "steady":
		timeSteadyState()
	case len(args) == 3 && (args[0] == "restart" || args[0] == "random" || args[0] == "oldest"):
		timeChurn(args[0], numberIn(args[1]), numberIn(args[2]))
	default:
		log.Fatal("usage: threads-go steady|lateness | restart|random|oldest SIZE THREADS")
	}
}
