import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** The examples `word_count` and `page_rank` on Spark's RDDs. The time leaves out Spark's start. */
public class SparkJobs {
    public static void main(String[] arguments) {
        SparkConf conf = new SparkConf().setAppName("peer").set("spark.ui.enabled", "false");
        conf.set("spark.serializer", "org.apache.spark.serializer.KryoSerializer");
        try (JavaSparkContext spark = new JavaSparkContext(conf)) {
            spark.setLogLevel("ERROR");
            long start = System.nanoTime();
            JavaRDD<String> lines = spark.textFile(arguments[1]);
            if (arguments[0].equals("word_count")) {
                countWords(lines, arguments[2]);
            } else {
                rankPages(lines, Integer.parseInt(arguments[2]));
            }
            System.err.println("Time: " + (System.nanoTime() - start) / 1e9 + " s");
        }
    }

    static void countWords(JavaRDD<String> lines, String output) {
        lines.flatMap(line -> Arrays.asList(line.split(" ")).iterator())
            .mapToPair(word -> new Tuple2<>(word, 1L))
            .reduceByKey(Long::sum)
            .map(pair -> pair._1() + "\t" + pair._2())
            .saveAsTextFile(output);
    }

    static void rankPages(JavaRDD<String> lines, int rounds) {
        JavaPairRDD<Long, long[]> links = lines.map(line -> line.split(" "))
            .mapToPair(ends -> new Tuple2<>(Long.valueOf(ends[0]), Long.valueOf(ends[1])))
            .groupByKey()
            .mapValues(all -> {
                List<Long> targets = new ArrayList<>();
                all.forEach(targets::add);
                return targets.stream().mapToLong(Long::longValue).toArray();
            })
            .cache();
        JavaPairRDD<Long, Double> ranks = links.mapValues(targets -> 1.0);
        for (int round = 0; round < rounds; round++) {
            ranks = links.join(ranks).values()
                .flatMapToPair(page -> Arrays.stream(page._1())
                    .mapToObj(target -> new Tuple2<>(target, page._2() / page._1().length))
                    .iterator())
                .reduceByKey(Double::sum)
                .mapValues(sum -> 0.15 + 0.85 * sum);
        }
        for (Tuple2<Double, Long> page : ranks.mapToPair(Tuple2::swap).top(5, new ByRank())) {
            System.out.printf(java.util.Locale.ROOT, "%d %.4f%n", page._2(), page._1());
        }
    }

    static class ByRank implements java.util.Comparator<Tuple2<Double, Long>>, java.io.Serializable {
        public int compare(Tuple2<Double, Long> a, Tuple2<Double, Long> b) {
            return Double.compare(a._1(), b._1());
        }
    }
}
