"""Classes of English words that the dictionaries do not record."""


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


BE = word_set("is are was were am")
DO = word_set("do does did")
HAVE = word_set("has have had")
MODALS = word_set("can could will would shall should may might must")
AUXILIARIES = BE | DO | HAVE | MODALS
WH_WORDS = word_set("what which who whom whose where when why how")
DEMONSTRATIVES = word_set("this that these those")
QUANTIFIERS = word_set("all both any some each either neither many much most several few none")
DETERMINERS = (
    DEMONSTRATIVES
    | QUANTIFIERS
    | word_set("a an the every no another my your his her its our their")
)
PERSONAL_PRONOUNS = word_set("i you he she it we they")
INDEFINITE_PRONOUNS = frozenset(
    start + end for start in ("some", "any", "every", "no") for end in ("one", "body", "thing")
) - {"noone"}
PRONOUNS = (
    PERSONAL_PRONOUNS
    | INDEFINITE_PRONOUNS
    | word_set("""me him us them mine yours hers ours theirs myself yourself himself herself itself
    ourselves themselves""")
)
PREPOSITIONS = word_set("""aboard about above across after against along alongside amid among
    amongst around as at atop before behind below beneath beside besides between beyond by despite
    down during except for from in inside into like near of off on onto opposite out outside over
    past per than through throughout to toward towards under underneath until up upon via with
    within without""")
# These prepositions need no object: "the light is on".
PARTICLES = word_set("""on off up down out in over around inside outside by above below behind
    before underneath through along""")
SUBORDINATORS = word_set("if because while although though whether unless since")
ADVERBS = word_set("""here there now today tonight yesterday tomorrow very too so just still already
    ever never always often sometimes also really quite almost yet soon again away together alone
    currently probably likely maybe perhaps else only even rather somewhat indoors outdoors upstairs
    downstairs uphill downhill upside sideways forward forwards backward backwards nearby overhead
    ahead apart somewhere anywhere everywhere nowhere upright underwater ago enough twice""")
PLACE_ADVERBS = word_set("""here there home away indoors outdoors upstairs downstairs uphill
    downhill forward forwards backward backwards sideways nearby overhead ahead somewhere everywhere
    nowhere underwater north south east west straight downtown abroad upward downward upwards
    downwards""")
NUMBERS = word_set("""zero one two three four five six seven eight nine ten eleven twelve thirteen
    fourteen fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy
    eighty ninety hundred thousand million""")
COLOURS = word_set("""red orange yellow green blue purple pink brown black white gray grey tan beige
    silver gold maroon teal turquoise navy blond blonde khaki burgundy violet multicolored""")
POSITIONS = word_set("left right top bottom middle center front back rear side")

MASS_NOUNS = word_set("""air alcohol aluminum art asparagus asphalt bacon baggage bamboo bark barley
    basil beef beer blood brass bread breakfast brick broccoli bronze brunch butter cabbage
    camouflage candy canvas cardboard cargo carpet cauliflower celery cement cereal chalk champagne
    charcoal cheddar cheese chicken chili chocolate chrome cilantro cinnamon clay cloth clothing
    coal coffee coleslaw color concrete construction copper corn cotton cream dairy darkness
    daylight daytime debris decor decoration denim dessert diesel dinner dirt dough dusk dawn dust
    electricity energy entertainment equipment exercise fabric fire floss flour foam fog foil
    foliage food freight fruit fuel fun fur furniture garbage garlic gas gasoline gear glass glue
    gold graffiti grain granite grass gravel gravity gravy grease hair ham hardwood hay health heat
    help homework honey humor hummus ice information ink iron ivy jam jelly jewelry juice kale
    ketchup lace laminate land laundry leather lemonade lettuce lighting linoleum liquid liquor
    litter love luggage lumber lunch macaroni mail makeup marble mayo mayonnaise meat mesh metal
    milk money moss mozzarella mud mulch music mustard nature nylon oak oatmeal oil paint paper
    parsley pasta pavement peace pepper pepperoni pizza plaid plastic plywood pollution popcorn
    porcelain pork pottery power produce protein rain relish rice rubber rust safety salad salmon
    salsa salt sand sauce sauerkraut sausage scenery seafood seaweed shade shampoo silk silver
    silverware sleep smoke snow soap soda soil soup space spaghetti speed spinach steak steam steel
    stone straw stucco stuff sugar sunlight sunshine supper sushi syrup tape tea technology terrain
    tile time toast tofu toothpaste traffic transport trash travel tuna underwear vanilla vegetation
    velvet vinyl vodka wallpaper warmth water wax weather wheat whiskey wicker wildlife wind wine
    wire wood wool work yarn yogurt zucchini spring summer autumn fall winter morning afternoon
    evening night nighttime noon midnight midday day sunset sunrise twilight tennis soccer golf
    hockey rugby polo cricket volleyball badminton chess lacrosse motocross yoga karate business
    balance comfort curiosity hunger shelter storage freedom style fashion age cuisine footwear
    headgear attire precipitation machinery seating flooring shrimp detergent lotion shrubbery
    greenery hardware software merchandise bedding moisture mist plaster porridge vinegar salami
    cocoa espresso guacamole cider dill arugula linen suede neoprene""")
MATERIALS = word_set("""wood metal plastic glass brick stone concrete leather steel marble granite
    tile paper cardboard cotton wool ceramic porcelain carpet rubber""")
GAMES = word_set("baseball football basketball softball frisbee catch ball pool fetch tag Wii")
ROLES = word_set("""person child kid someone somebody anyone player batter catcher pitcher umpire
    skier surfer skater skateboarder snowboarder rider driver photographer worker chef baby""")
COUNTED_ING_NOUNS = word_set("""building painting drawing ceiling wedding ring king string wing
    swing thing earring railing awning opening meeting crossing gathering warning carving dumpling
    duckling sibling stocking topping setting clearing outing""")
PLURALS = word_set("""people men women children police cattle feet teeth geese mice clothes pants
    jeans shorts scissors sunglasses glasses goggles oxen folks""")
INVARIANT_NOUNS = word_set("sheep deer fish aircraft bison moose shrimp species series elk")
UNIQUE_NOUNS = word_set("""sun moon sky ground ocean sea floor ceiling horizon background foreground
    internet rest government military army public""")
# A category whose members have names of their own: a giraffe is not a "giraffe animal".
CATEGORIES = word_set("""animal mammal creature pet bird dog insect fruit vegetable veggie food meat
    meal dish dessert pastry drink beverage condiment topping snack produce flower plant vehicle
    transportation transport aircraft craft vessel furniture appliance device electronic utensil
    silverware tool instrument equipment gear machine object item thing stuff sport game activity
    event room place area building structure establishment business facility location venue weather
    material fabric clothing clothe clothes garment outfit attire footwear shoe headwear headgear
    eyewear jewelry accessory container pattern design shape toy landscape terrain environment
    setting scene surface flooring precipitation liquid computer breed art artwork seating fuel
    energy fixture metal barrier enclosure decoration celebration job work profession institution
    habitat livestock herb spice cuisine lighting garnish ingredient nut seafood wildlife organism
    automobile emotion expression feeling branch genus""")
# A question about one of these is answered with a proper name.
NAMED_THINGS = word_set("""name brand company manufacturer maker make airline city town country
    state continent street road avenue team language holiday month sponsor bank university website
    nation destination logo nationality franchise movie film song band channel network""")
WRITTEN_THINGS = word_set("word letter phrase text message slogan initial title writing")
PURPOSES = word_set("""safety protection fun decoration shade balance warmth comfort exercise
    transportation work display sale support privacy security style fashion show storage travel
    entertainment identification food light freshness visibility recreation pleasure convenience art
    photo picture""")
ON_PLACES = word_set("""table floor ground wall bed couch sofa bench chair desk counter countertop
    shelf plate tray street road sidewalk highway runway tarmac track tracks rail platform bridge
    roof ceiling hill mountain slope beach farm court grass sand ice deck dock pier
    balcony porch patio pole post branch rock tower boat train bus plane horse elephant bike
    motorcycle skateboard surfboard board ramp rack stove toilet head wrist left right top bottom
    side corner curb path trail shore island savanna plain lap nightstand dresser sill windowsill
    fence door screen laptop pillow rug carpet blanket sign stage""")
AT_PLACES = word_set("""airport station zoo beach market school work party wedding game stop
    intersection resort fair festival harbor marina circus concert show night noon midnight dusk
    dawn sunset sunrise breakfast lunch dinner christmas""")

TIMES = word_set("time year day month season decade century era period date")
PLACES = word_set("""place room area setting environment location city town country state region
    continent part side street venue building climate habitat""")
BODY_PARTS = word_set("teeth hair hands hand face head nose mouth eyes arm arms tongue paw feet")

INTRANSITIVE_VERBS = word_set("""stand sit lie lay sleep walk run go come travel swim graze rest
    look smile laugh wait lean stick float fall arrive live perch roam stay appear happen belong
    talk ski surf skate sail land shine dangle protrude kneel crouch stare work seem emerge fade
    glow""")
# A verb whose object is the infinitive that follows it: "trying to catch".
CATENATIVE_VERBS = word_set("""try go want attempt get prepare plan like seem appear wait start
    begin intend hope learn suppose expect love pretend""")
NAMING_VERBS = word_set("call name consider label nickname term paint title")
QUOTING_VERBS = word_set("say read spell write")
